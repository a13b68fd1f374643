#include "collect/worker.h"

#include "base/clock.h"
#include "base/memory.h"

enum {
    READ_SIZE = 16384
};

static double time_allowed(const struct progress *progress, const struct source_options *options)
{
    return progress->manner == CALL_STARTING ? options->start_timeout : options->timeout;
}

static enum ending follow(const struct child *child, const struct source_options *options, struct snapshot *snapshot,
                          struct progress *progress, struct bytes *received)
{
    while (!progress->is_finished) {
        received->data = reserve(received->data, &received->capacity, received->length + READ_SIZE, 1);
        double deadline = clock_steady() + time_allowed(progress, options);
        ssize_t length = child_receive(child, received->data + received->length, READ_SIZE, deadline);
        if (length <= 0)
            return length < 0 ? WORK_HUNG : WORK_CRASHED;
        received->length += (size_t)length;
        if (!feed_apply(received, snapshot, progress))
            return WORK_CRASHED;
    }
    return WORK_FINISHED;
}

void worker_await(struct child *child, const struct source_options *options, struct snapshot *snapshot,
                  struct outcome *outcome)
{
    *outcome = (struct outcome){.progress = {"the reader process", {NO_DEVICE}}};
    struct bytes received = {0};
    outcome->ending = follow(child, options, snapshot, &outcome->progress, &received);
    free(received.data);
    if (outcome->ending != WORK_FINISHED)
        outcome->stuck = child_end(child, 0);
}

struct fault outcome_fault(const struct outcome *outcome, const struct source_options *options)
{
    const struct progress *progress = &outcome->progress;
    struct fault fault = {.status = outcome->ending == WORK_HUNG ? STATUS_TIMED_OUT : STATUS_ERROR};
    if (outcome->ending == WORK_HUNG) {
        fail(&fault.error, EXIT_OTHER, "%s hung: no answer within %g s", progress->call,
             time_allowed(progress, options));
        advise(&fault.error, "look for Xid errors in the kernel log; if it is only slow, raise --timeout");
    } else {
        fail(&fault.error, EXIT_OTHER, "%s crashed", progress->call);
        advise(&fault.error, "look for Xid errors in the kernel log, and check that the library matches the driver");
    }
    return fault;
}
