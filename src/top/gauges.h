/* The readings that have a bar and a plot, and their recent past. */
#pragma once

#include "model/request.h"
#include "model/snapshot.h"
#include "top/paint.h"

enum gauge_id {
    GAUGE_LOAD,
    GAUGE_MEMORY,
    GAUGE_POWER,
    GAUGE_HEAT,
    GAUGE_COUNT
};

struct gauge {
    const char *name, *unit;
    enum style style;
    enum field_id part, whole; /* without a whole, it is out of 100 */
    double per_unit;
    int decimals;
};

extern const struct gauge GAUGES[GAUGE_COUNT];

void gauges_request(struct request *request);

/* These two also take a MIG instance, for its memory. The share is negative if it is not known. */
double gauge_share(const struct record *gpu, enum gauge_id id);
struct cell gauge_text(const struct record *gpu, enum gauge_id id);

enum {
    TREND_LENGTH = 512
};

/* One GPU's last samples, in a ring. */
struct trend {
    float readings[GAUGE_COUNT][TREND_LENGTH];
    unsigned long count;
};

/* Without a GPU, it adds a gap. */
void trend_add(struct trend *trend, const struct record *gpu);

/* A column for each sample, with the newest on the right. */
void trend_paint(const struct trend *trend, const struct record *gpu, enum gauge_id id, struct area plot);
