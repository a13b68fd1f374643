#pragma once

#include <stdio.h>

/* Writes printable text so that it stays text in XML or HTML, also between double quotes. */
void markup_write(FILE *out, const char *text);
