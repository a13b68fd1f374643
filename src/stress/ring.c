#include "stress/ring.h"

#include <sys/param.h>

void ring_wait(struct ring *ring)
{
    for (struct compute *compute = ring->computes; compute < ring->computes + ring->count; compute++)
        compute->backend->finish(compute);
}

/* In the first n - 1 steps each share goes round and gathers every rank's terms. In the others it goes round complete.
 */
static void take_step(struct ring *ring, struct task task, const buffer *from, const buffer *to, size_t rank,
                      size_t step)
{
    struct compute *compute = &ring->computes[rank];
    size_t before = (rank + ring->count - 1) % ring->count;
    size_t size = element_size(task.element);
    uint64_t share = share_of(task.count, ring->count);
    bool is_gathering = step + 1 < ring->count;
    task.first = MIN(task.count, (before + 2 * ring->count - step) % ring->count * share);
    task.count = MIN(task.count - task.first, share);
    task.side = step + 2 == ring->count;
    if (!task.count)
        return;
    struct location target =
        is_gathering ? (struct location){ring->arrivals[rank]} : (struct location){to[rank], task.first * size};
    compute->backend->copies->fetch(compute, target, &ring->computes[before],
                                    (struct location){(step ? to : from)[before], task.first * size},
                                    task.count * size);
    if (is_gathering)
        compute_launch(compute,
                       (struct launch){KERNEL_REDUCE_TERMS, 0, to[rank], from[rank], ring->arrivals[rank], task});
}

void ring_reduce(struct ring *ring, const struct task *task, const buffer *from, const buffer *to)
{
    struct compute *first = ring->computes;
    if (ring->count == 1 && *from != *to && task->count)
        first->backend->copies->fetch(first, (struct location){*to}, first, (struct location){*from},
                                      task->count * element_size(task->element));
    for (size_t step = 0; step < 2 * (ring->count - 1); step++) {
        for (size_t rank = 0; rank < ring->count; rank++)
            take_step(ring, *task, from, to, rank, step);
        ring_wait(ring);
    }
}
