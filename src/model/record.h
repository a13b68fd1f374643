/* A record holds one value for each field of its kind. A host's and a GPU's also hold lists of further records. */
#pragma once

#include <stddef.h>

#include "model/field.h"
#include "model/value.h"

struct record {
    enum kind kind;
    struct value *values;
    struct list *lists; /* by kind */
};

struct list {
    enum status status; /* STATUS_OK once it is complete */
    struct record *rows;
    size_t count, capacity;
};

#define FOR_EACH_ROW(row, list)                                                                                        \
    for (struct record *row = (list)->rows; (row) && (row) < (list)->rows + (list)->count; (row)++)

struct record record_new(enum kind kind);
void record_free(struct record *record);

struct value record_get(const struct record *record, enum field_id id);

/* A number that the field cannot hold is stored as STATUS_ERROR. */
void record_set(struct record *record, enum field_id id, struct value value);

/* Forgets everything that a later sample could find different. */
void record_forget_changing(struct record *record);

/* Makes every value and list unread. */
void record_clear(struct record *record);

/* Takes over the values and lists that `from` has, and its reasons for those that neither has. */
void record_overlay(struct record *record, const struct record *from);

struct list *record_list(const struct record *record, enum kind kind);

/* Adding a row may move the others. */
struct record *record_add_row(struct record *record, enum kind kind);
void record_clear_list(struct record *record, enum kind kind);

static inline enum status record_status(const struct record *record, enum field_id id)
{
    return record_get(record, id).status;
}

static inline bool record_has(const struct record *record, enum field_id id)
{
    return record_status(record, id) == STATUS_OK;
}

/* For a field that was not read these give 0, false and "": ask record_has() before showing the result. */
double record_number(const struct record *record, enum field_id id);
bool record_flag(const struct record *record, enum field_id id);
const char *record_text(const struct record *record, enum field_id id);

/* The status of a value that failed to be read, or STATUS_OK if there is none. */
enum status record_failure(const struct record *record);
