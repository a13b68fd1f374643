/* A sample or a diagnosis, written once as the text that all clients get. */
#pragma once

#include <event2/buffer.h>

#include "format/json.h"

struct bulletin {
    struct evbuffer *metrics, *json; /* NULL while there is none; replies refer to them and do not copy */
    bool is_failing;
    size_t troubles;      /* of a sample: GPUs that are down, and sources that fail */
    size_t moves;         /* of a sample: the roll's count */
    struct error refusal; /* a mistake in the options or their files, which ends the server */
};

/* A bulletin while it is being written. */
struct galley {
    FILE *out; /* for its metrics */
    char *text;
    size_t size;
};

void galley_open(struct galley *galley);

/* Takes over the document. */
struct bulletin galley_finish(struct galley *galley, json_t *document, bool is_failing);

/* Blocks, and then frees the bulletin. Returns false if the reader has gone. */
bool bulletin_send(struct bulletin bulletin, int socket);

/* Replaces the bulletin if all of another one has arrived. */
bool bulletin_take(struct bulletin *bulletin, struct evbuffer *input);

void bulletin_free(struct bulletin *bulletin);
