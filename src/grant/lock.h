/* A GPU's lock is flock() on a file that all users can open: its folder in /sys, or else its node. */
#pragma once

#include "grant/inventory.h"

enum {
    NO_LOCK = -1,  /* it has no such file */
    LOCK_HELD = -2 /* by another job */
};

/* Returns a descriptor, or one of those two. Only a holder's lock keeps others out, so two that look do not clash. */
int lock_try(const struct inventory *inventory, const struct stock *stock, bool will_hold);

/*
 * Makes commands take turns at choosing, so that two do not split one good set. It waits only so long, since the GPUs'
 * own locks are what keeps jobs apart. Closing the result ends the turn.
 */
int lock_turn(const char *root);
