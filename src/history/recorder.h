/* The daemon's work: a sample at each turn, to the day's log, through every trouble with the GPUs or the disk. */
#pragma once

#include "history/claim.h"
#include "history/observer.h"
#include "history/writer.h"

struct recorder_options {
    struct collector_options machine;
    struct request metrics;
    const char *folder, *series;
    unsigned kept_days; /* 0 for all */
    void (*say)(const char *format, ...);
};

struct retry {
    double due, pause;
};

struct recorder {
    const struct recorder_options *options;
    struct claim claim;
    struct collector *collector;
    char *ids; /* the collector's, once it has been renewed */
    struct observer observer;
    struct log_writer writer;
    struct chunk entry;
    struct chunk unwritten; /* the events of samples that the disk did not take */
    unsigned long lost_samples;
    struct retry renewal, reopening;
};

/* It must be closed whatever the result. */
bool recorder_open(struct recorder *recorder, const struct recorder_options *options, struct error *error);

/* Returns whether the sample, which is `entry`, is on the disk. */
bool recorder_sample(struct recorder *recorder);

void recorder_close(struct recorder *recorder);
