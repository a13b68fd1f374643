/* A driver that was loaded anew answers only a new session, so a command that runs for days replaces its collector. */
#pragma once

#include "collect/collector.h"

enum {
    LONGEST_RENEWAL_PAUSE = 60 /* s */
};

struct retry {
    double due, pause;
};

/* The pause doubles after each try, from a second up to the longest. */
bool retry_is_due(struct retry *retry, double longest_pause);

/* NULL if the device answers. Beside one of the readings that the caller is after, another that fails is only a gap. */
const char *why_lost(const struct device *device, bool has_reading);

/* Of a lost device, or NULL for one that is no longer listed. One that hangs is tried again without a renewal. */
static inline bool renewal_could_bring_back(const struct device *device)
{
    return !device || device->fault.status != STATUS_TIMED_OUT;
}

/* Ask after each sample. It is due, at growing intervals, while a GPU awaits it or NVIDIA's driver does not start. */
bool renewal_is_due(struct retry *retry, const struct snapshot *machine, bool is_awaited);

struct xid_taker {
    const enum field_id *identities; /* to be read with the Xids */
    void (*take)(const struct snapshot *machine, void *context);
    void *context;
};

/* The new collector listens before the old one is read for the last time, so that no Xid falls between them. */
void renewal_hand_over(struct collector **collector, struct collector *renewed, struct xid_taker taker);
