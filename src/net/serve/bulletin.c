#include "net/serve/bulletin.h"

#include <errno.h>

#include "base/memory.h"

struct heading {
    size_t metrics_size, json_size, troubles, moves;
    bool is_failing;
    struct error refusal;
};

void galley_open(struct galley *galley)
{
    galley->out = allocated(open_memstream(&galley->text, &galley->size));
}

static struct evbuffer *buffer_of(const void *bytes, size_t size)
{
    struct evbuffer *buffer = allocated(evbuffer_new());
    evbuffer_add(buffer, bytes, size);
    return buffer;
}

static struct evbuffer *close_into_buffer(struct galley *galley)
{
    fclose(galley->out);
    AUTO_FREE char *text = galley->text;
    return buffer_of(text, galley->size);
}

struct bulletin galley_finish(struct galley *galley, json_t *document, bool is_failing)
{
    struct evbuffer *metrics = close_into_buffer(galley);
    galley_open(galley);
    json_write(galley->out, document, true);
    return (struct bulletin){metrics, close_into_buffer(galley), is_failing};
}

static size_t size_of(const struct evbuffer *buffer)
{
    return buffer ? evbuffer_get_length(buffer) : 0;
}

static bool send_all(struct evbuffer *buffer, int socket)
{
    while (size_of(buffer))
        if (evbuffer_write(buffer, socket) < 0 && errno != EINTR)
            return false;
    return true;
}

bool bulletin_send(struct bulletin bulletin, int socket)
{
    struct heading heading = {size_of(bulletin.metrics), size_of(bulletin.json), bulletin.troubles, bulletin.moves,
                              bulletin.is_failing,       bulletin.refusal};
    struct evbuffer *first = buffer_of(&heading, sizeof heading);
    bool is_sent = send_all(first, socket) && send_all(bulletin.metrics, socket) && send_all(bulletin.json, socket);
    evbuffer_free(first);
    bulletin_free(&bulletin);
    return is_sent;
}

/* In one piece, so that a reply needs one reference to it. */
static struct evbuffer *take_text(struct evbuffer *input, size_t size)
{
    struct evbuffer *text = buffer_of(evbuffer_pullup(input, (ssize_t)size), size);
    evbuffer_drain(input, size);
    return text;
}

bool bulletin_take(struct bulletin *bulletin, struct evbuffer *input)
{
    struct heading heading;
    if (evbuffer_copyout(input, &heading, sizeof heading) != sizeof heading ||
        size_of(input) < sizeof heading + heading.metrics_size + heading.json_size)
        return false;
    evbuffer_drain(input, sizeof heading);
    bulletin_free(bulletin);
    *bulletin = (struct bulletin){.is_failing = heading.is_failing,
                                  .troubles = heading.troubles,
                                  .moves = heading.moves,
                                  .refusal = heading.refusal};
    if (!heading.refusal.code) {
        bulletin->metrics = take_text(input, heading.metrics_size);
        bulletin->json = take_text(input, heading.json_size);
    }
    return true;
}

void bulletin_free(struct bulletin *bulletin)
{
    if (bulletin->metrics)
        evbuffer_free(bulletin->metrics);
    if (bulletin->json)
        evbuffer_free(bulletin->json);
    *bulletin = (struct bulletin){0};
}
