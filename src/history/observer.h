/* Turns readings of the machine into entries of the log, with an event for each change that matters. */
#pragma once

#include "collect/collector.h"
#include "history/chunk.h"

struct known_process {
    unsigned pid;
    char user[LOG_TEXT_SIZE], name[LOG_TEXT_SIZE];
};

struct tracked {
    struct log_card card;
    const struct device *device; /* in the latest reading; NULL if that lacks it */
    bool is_lost;
    uint64_t slowdowns;
    unsigned uncapped_samples;
    struct known_process *processes;
    size_t process_count, process_capacity;
};

struct observer {
    struct request metrics;
    bool takes_new_cards; /* or else it keeps to those of its first reading */
    struct tracked *cards;
    size_t count, capacity;
    double last_wall, last_steady; /* 0 before the first sample */
};

/* Reads the machine, and makes `entry` its one sample. */
void observer_sample(struct observer *observer, struct collector *collector, struct chunk *entry);

/* Reads a new collector once, so that it notes Xids from now on. */
void observer_prime(struct collector *collector);

/* The cards as -i takes them, by the best name that each has. The caller frees the list. */
char *observer_ids(const struct observer *observer);

void observer_free(struct observer *observer);

/* Of the reasons for lower clocks, those that slow a job. */
#define REASON_BIT(field) ((uint64_t)1 << ((field)-F_REASON_IDLE))
#define SLOWING_REASONS                                                                                                \
    (REASON_BIT(F_REASON_POWER_CAP) | REASON_BIT(F_REASON_HARDWARE) | REASON_BIT(F_REASON_THERMAL) |                   \
     REASON_BIT(F_REASON_HARDWARE_THERMAL) | REASON_BIT(F_REASON_POWER_BRAKE))
