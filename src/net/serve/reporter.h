/* Whatever can block runs in a child that sends bulletins, so that the server only ever hands out the latest. */
#pragma once

#include <event2/event.h>

#include "base/child.h"
#include "net/serve/bulletin.h"
#include "net/serve/serve.h"

struct reporter {
    const char *name;
    child_main *run; /* its context is the options */
    const struct serve_options *options;
    double pause;    /* before a child that has ended is started again */
    double patience; /* for each bulletin; then the child is ended */
    struct bulletin latest;

    struct child child;
    struct bufferevent *feed;
    struct event *timer;
    bool has_sent; /* the present child */
    bool ends_by_itself;
};

/* A refusal ends the event loop. */
void reporter_start(struct reporter *reporter, struct event_base *base);
void reporter_stop(struct reporter *reporter);

/* sampler.c: sends a sample at each interval, until the server hangs up. */
void run_sampler(int socket, void *options);

/* examiner.c: sends one diagnosis. */
void run_examiner(int socket, void *options);
struct bulletin bulletin_without_diagnosis(void);
