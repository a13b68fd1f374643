#include "stress/listen.h"

#include "base/clock.h"
#include "base/interruption.h"

static const double POLL_SECONDS = 0.1;

/* Only time spent listening counts as silence, so Ctrl-Z does not make the worker look hung. */
bool listen_to_worker(const struct child *child, void *message, size_t size, double timeout, struct error *error)
{
    size_t length = 0;
    for (unsigned silences = 0; length < size && !is_interrupted();) {
        ssize_t got = child_receive(child, (char *)message + length, size - length, clock_steady() + POLL_SECONDS);
        silences += got < 0;
        if (got == 0 || silences * POLL_SECONDS > timeout)
            return fail(error, EXIT_OTHER, got ? "the worker hung" : "the worker died");
        length += got > 0 ? (size_t)got : 0;
    }
    return length == size;
}
