/* The daemon's work: a sample at each turn, to the day's log, through every trouble with the GPUs or the disk. */
#pragma once

#include "collect/renewal.h"
#include "history/backlog.h"
#include "history/claim.h"
#include "history/observer.h"
#include "history/writer.h"

struct recorder_options {
    struct collector_options machine;
    struct request metrics;
    const char *folder, *series;
    double interval;
    unsigned kept_days; /* 0 for all */
    void (*say)(const char *format, ...);
};

struct recorder {
    const struct recorder_options *options;
    struct claim claim;
    struct collector *collector;
    char *ids; /* the collector's, once it has been renewed */
    struct observer observer;
    struct log_writer writer;
    struct period day; /* of the latest sample */
    bool has_started, owes_ongoing;
    struct chunk entry;
    struct backlog backlog;
    struct retry renewal, reopening;
};

/* It must be closed whatever the result. */
bool recorder_open(struct recorder *recorder, const struct recorder_options *options, struct error *error);

/* Returns whether the sample, which is `entry`, is on the disk. */
bool recorder_sample(struct recorder *recorder);

void recorder_close(struct recorder *recorder);
