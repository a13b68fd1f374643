/* The rhythm of a loop, and its end: at Ctrl-C or SIGTERM, but never in the middle of a sample's output. */
#pragma once

#include <stdbool.h>

/* From here on, a signal ends the program at once, even in a hung call; before the first sample, as a failure. */
void pacing_catch_signals(void);

/* Until the next wait, a signal is only noted. */
void pacing_hold_signals(void);

/* When the sample after the one at `due` is due, skipping any that are already past. */
double pacing_next(double due, double interval);

/*
 * Sleeps until the next sample is due. Returns false on a signal, or when the reader of `output` has gone.
 * `status` is the exit code for a signal that arrives afterwards.
 */
bool pacing_wait(double *due, double interval, int output, int status);
