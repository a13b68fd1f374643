/* How hot a GPU may get. */
#pragma once

#include "model/record.h"

/* The lower of `usual` and the card's own limits. */
double temperature_limit_of(const struct record *gpu, double usual);

/* 0 if it is not known. */
double memory_temperature_limit_of(const struct record *gpu);
