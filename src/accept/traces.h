/* Temperatures and power over the burn. However long that is, there are some hundreds of points. */
#pragma once

#include "accept/accept.h"
#include "health/sensors.h"

struct traces {
    const struct acceptance *acceptance;
    double start;
    json_t *json;
    struct sensors hottest; /* each of the host's sensors, with its highest reading */
};

void traces_open(struct traces *traces, const struct acceptance *acceptance);

/* Reads the host's sensors, and takes the GPUs' from their latest reading. */
void traces_note(struct traces *traces);

/* The highest of an array of readings, or 0. */
double series_peak(const json_t *series);

/* Of "temperature" or "power"; 0 if it was never read. */
double traces_peak(const struct traces *traces, const struct device *device, const char *key);

/* Judges the host's temperatures, and moves the traces into the document. */
void traces_finish(struct traces *traces, struct findings *findings);
