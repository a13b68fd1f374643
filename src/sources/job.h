/* What the parent asks of a source that runs in a child process. The source answers on a feed. */
#pragma once

#include "model/feed.h"
#include "model/request.h"
#include "model/setting.h"

struct source_options {
    const char *root; /* goes before /sys, /proc and /dev; "" for this machine */
    double timeout;   /* for one call */
    double start_timeout;
};

enum job_kind {
    JOB_READ, /* with no devices, this only starts the driver and counts them */
    JOB_APPLY
};

struct job {
    enum job_kind kind;
    struct request request;
    struct setting setting;
    bool one_call_at_a_time;
    unsigned device_count;
    unsigned short devices[MAX_DEVICES]; /* in the order to take them */
};
