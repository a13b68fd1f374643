/* A machine that someone saved: anysmi's JSON, or nvidia-smi's -q text or XML, plain or gzipped. */
#pragma once

#include "model/snapshot.h"

/* "-" is standard input. */
bool saved_load(const char *path, struct snapshot *snapshot, struct error *error);
