/*
 * Things that hung or crashed, and are left alone for now: for a minute, and for as long as the child that they hold
 * stays stuck, even if it is an earlier run's.
 */
#pragma once

#include "collect/stuck.h"
#include "model/snapshot.h"

struct quarantine {
    struct quarantined *entries;
    size_t count, capacity;
};

void quarantine_load(struct quarantine *quarantine);
void quarantine_free(struct quarantine *quarantine);

/* Takes over what hung. What only crashed gets a new chance. */
void quarantine_inherit(struct quarantine *quarantine, const struct quarantine *earlier);

/* `stuck` is 0 if the child has died. */
void quarantine_add(struct quarantine *quarantine, struct subject subject, pid_t stuck, const struct fault *fault);

/* The fault for which the subject is still left alone, or NULL. */
const struct fault *quarantine_find(struct quarantine *quarantine, struct subject subject);
