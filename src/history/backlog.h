/* What waits for the next entry that reaches the disk: events, and the count of what had to be dropped. */
#pragma once

#include "history/chunk.h"

struct backlog {
    struct chunk held;
    size_t fault_count; /* of those */
    unsigned long lost_samples, lost_events;
};

/* Faults have room of their own, so that no flood of other events can push one out. */
void backlog_add(struct backlog *backlog, const struct log_event *event);

/* Adds its events to an entry of that day, and a gap if anything was lost. */
void backlog_tell(const struct backlog *backlog, struct period day, int64_t now, struct chunk *entry);

void backlog_clear(struct backlog *backlog);
