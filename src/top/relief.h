/* While a call to one NVIDIA GPU holds up a sample, a second sampler reads the other GPUs. */
#pragma once

#include "top/sampler.h"

struct relief {
    struct sampler sampler;
    unsigned long tried_for; /* the number of the sample that was held up, from 1 */
    unsigned suspect;        /* the index of the GPU that it leaves alone */
};

/* Starts it if the first sampler is late because of one GPU, and stops it once that has answered. */
void relief_follow(struct relief *relief, const struct sampler *first, const struct collector_options *machine,
                   const struct request *request);

/* Takes what is waiting on its socket. Returns true if that has renewed the other GPUs in `shown`. */
bool relief_receive(struct relief *relief, struct snapshot *shown);

/* Whether its samples are arriving. */
bool relief_is_working(const struct relief *relief);

void relief_stop(struct relief *relief);
