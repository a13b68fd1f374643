#pragma once

#include "format/json.h"

/* A document with one member beside its schema. It takes the value over. */
static inline json_t *document_of(const char *key, json_t *value)
{
    json_t *document = json_document();
    json_object_set_new(document, key, value);
    return document;
}
