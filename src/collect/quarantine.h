/*
 * Things that hung or crashed, and are left alone for now: for a minute, and for as long as the child that they hold
 * stays stuck. Stuck children are noted in a file, so that later runs add none behind them.
 */
#pragma once

#include <sys/types.h>

#include "model/snapshot.h"

enum subject_kind {
    SUBJECT_DRIVER,
    SUBJECT_GPU,     /* by index */
    SUBJECT_PROCESS, /* by id */
};

struct subject {
    enum subject_kind kind;
    unsigned number;
};

struct quarantine {
    struct quarantined *entries;
    size_t count, capacity;
};

void quarantine_load(struct quarantine *quarantine);
void quarantine_free(struct quarantine *quarantine);

/* `stuck` is 0 if the child has died. */
void quarantine_add(struct quarantine *quarantine, struct subject subject, pid_t stuck, const struct fault *fault);

/* The fault for which the subject is still left alone, or NULL. */
const struct fault *quarantine_find(struct quarantine *quarantine, struct subject subject);
