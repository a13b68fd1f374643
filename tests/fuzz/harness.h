/* What the fuzz targets share. Each runs in a temporary folder of its own, and its stdout is checked and dropped. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/pattern.h"

/* Each target defines this. The input has exactly its size, with no NUL after it. */
void fuzz(struct span input);

/* An input may have several pieces, with "\n--\n" between them. After the last, `start` is NULL. */
struct span next_piece(struct span *rest);

/* Cuts a byte off the start; 0 if there is none. */
uint8_t next_byte(struct span *rest);

/* The caller frees it. */
char *text_of(struct span piece);

/* Makes the file, and the folders above it, or replaces its content. Returns the path. */
const char *put_file(const char *path, struct span content);

void make_folders_above(const char *path);

/* doctor.c: judges a saved machine and prints the findings. The kernel log is always a file, so no journalctl runs. */
struct checkup {
    const char *machine, *site, *kernel_log; /* files; NULL for two sound GPUs, no rules and no lines */
    const char *root;                        /* NULL for no /sys */
    const char *only;
};

void run_doctor(struct checkup checkup);

/* replay.c: prints a log in each of replay's views. */
void run_replay(const char *path);

/* adapter.c: applies the entry's rules to each piece, and prints the cards. Its commands are not run. */
struct adapter;
void read_outputs(const struct adapter *adapter, struct span outputs);
