/* A YAML file that a user writes. Each mistake is reported with its file, line and key. */
#pragma once

#include <yaml.h>

#include "base/error.h"

struct yaml_file {
    const char *name;
    yaml_document_t document;
    struct error *error; /* gets the first mistake */
    size_t visits, visited_bytes;
};

/* A value, and the key that it stands under. `node` is NULL if the key is absent or has no value. */
struct yaml_item {
    struct yaml_file *file;
    yaml_node_t *node;
    const char *key;
    size_t line;
};

/* The file must be freed whatever the result. `root` gets the document. */
bool yaml_file_parse(struct yaml_file *file, const char *as_saved, struct yaml_item *root);
void yaml_file_free(struct yaml_file *file);

/* Notes a mistake in the item, and returns false. */
bool yaml_fail(struct yaml_item item, const char *format, ...) PRINTF_LIKE(2);

/* Counts memory that is made of the item against the file's limit. */
bool yaml_count_bytes(struct yaml_item item, size_t bytes);

/*
 * Splits a mapping into `items`, by the NULL-ended `keys`. Each of those lists its spellings, separated by "|". Letter
 * case does not matter, and "-" is "_".
 */
bool yaml_split(struct yaml_item mapping, const char *const *keys, struct yaml_item *items);

/* The members of a list, or the values of a mapping. A lone value counts as a list of one. */
size_t yaml_count(struct yaml_item item, yaml_node_type_t as);
struct yaml_item yaml_member(struct yaml_item item, yaml_node_type_t as, size_t position);

/* An absent item leaves the result as it is. The text belongs to the file. */
bool yaml_text(struct yaml_item item, const char **text);
bool yaml_flag(struct yaml_item item, bool *flag);

/* A list of texts as a NULL-ended array, which the caller frees. */
const char **yaml_texts(struct yaml_item item);
