/* Time, in seconds. */
#pragma once

#include <time.h>

/* Never steps back; for deadlines and intervals. */
double clock_steady(void);

/* Since 1970. */
double clock_wall(void);

/* The time left until a moment of the steady clock, or zero if it has passed. */
struct timespec clock_until(double moment);

void clock_sleep_until(double moment);
