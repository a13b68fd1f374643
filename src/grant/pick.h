/* Finds which GPUs a job could have, chooses among them, and locks the choice. */
#pragma once

#include "grant/lock.h"
#include "grant/search.h"

#define AUTO_PICK __attribute__((cleanup(pick_free)))

struct wish {
    unsigned count;     /* 0 for exactly those of `ids` */
    const char *ids;    /* NULL for any */
    const char *vendor; /* NULL for the first that has enough */
    double least_free;  /* bytes on each */
    bool will_start;    /* a job: the GPUs need their nodes, and get locked */
};

enum standing {
    STANDING_FREE,
    STANDING_TAKEN, /* for now */
    STANDING_UNFIT,
    STANDING_FOREIGN, /* not the caller's to use */
    STANDING_UNASKED
};

struct verdict {
    enum standing standing;
    char *reason; /* NULL if it is free */
};

struct pick {
    struct inventory inventory; /* has the choice */
    struct topology topology;
    struct verdict verdicts[MAX_DEVICES];
    struct merits merits;
    bool may_come_true; /* after a failure: enough GPUs are only taken */
    struct locks locks;
};

/* Reads the machine anew. The pick must be freed whatever the result, which lets go of its locks. */
bool pick_make(struct pick *pick, struct collector *collector, const struct collector_options *options,
               const struct wish *wish, struct error *error);
void pick_free(struct pick *pick);

/* standing.c: all but the lock. */
void standing_request(struct request *request);
struct verdict standing_of(const struct inventory *inventory, const struct stock *stock, const struct wish *wish,
                           bool is_live);
