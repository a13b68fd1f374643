/* Text from processes, devices and files is any bytes at all. These functions treat it as UTF-8. */
#pragma once

#include <stddef.h>

/* Replaces, in place, each control character and invalid byte with "?". */
char *unicode_make_printable(char *text);

/* Returns a copy in which U+FFFD stands for each invalid byte. Control characters stay. */
char *unicode_valid_copy(const char *text);

/* The rest take printable text, and count terminal columns. */
int unicode_width(const char *text);

/* Shortens the text, in place, with "..." for its end or its start. */
char *unicode_cut_end(char *text, int columns);
char *unicode_cut_start(char *text, int columns);

/* The length in bytes of the longest start of the text that fits. */
size_t unicode_fitting(const char *text, int columns);
