#include "model/record.h"

#include <assert.h>
#include <string.h>

#include "base/memory.h"

static struct value *slot(const struct record *record, enum field_id id)
{
    const struct kind_info *kind = &KINDS[record->kind];
    assert(id >= kind->first && id < kind->end);
    return &record->values[id - kind->first];
}

struct record record_new(enum kind kind)
{
    return (struct record){
        .kind = kind,
        .values = allocate_zeroed(KINDS[kind].end - KINDS[kind].first, sizeof(struct value)),
        .lists = kind < KIND_FIRST_LIST ? allocate_zeroed(KIND_COUNT, sizeof(struct list)) : NULL,
    };
}

static size_t value_count(const struct record *record)
{
    return KINDS[record->kind].end - KINDS[record->kind].first;
}

void record_clear(struct record *record)
{
    for (struct value *value = record->values, *end = value + value_count(record); value < end; value++) {
        if (value->status != STATUS_UNREAD) {
            free((char *)value->text);
            *value = value_missing(STATUS_UNREAD);
        }
    }
    for (enum kind kind = KIND_FIRST_LIST; record->lists && kind < KIND_COUNT; kind++)
        record_clear_list(record, kind);
}

void record_free(struct record *record)
{
    if (!record->values)
        return;
    record_clear(record);
    free(record->values);
    free(record->lists);
    *record = (struct record){0};
}

struct value record_get(const struct record *record, enum field_id id)
{
    return *slot(record, id);
}

void record_set(struct record *record, enum field_id id, struct value value)
{
    if (value.status == STATUS_OK && field_type(id)->storage == STORED_NUMBER && !field_can_hold(id, value.number))
        value = value_missing(STATUS_ERROR);
    bool is_text = value.status == STATUS_OK && field_type(id)->storage == STORED_TEXT;
    value.text = is_text ? allocated(strndup(value.text ? value.text : "", VALUE_TEXT_SIZE - 1)) : NULL;
    struct value *stored = slot(record, id);
    free((char *)stored->text);
    *stored = value;
}

static bool can_change(enum field_id id, enum status status)
{
    return !(FIELDS[id].flags & FIXED) || STATUS_WORDS[status].is_failure || status == STATUS_ASLEEP;
}

void record_forget_changing(struct record *record)
{
    FOR_EACH_FIELD (id, record->kind)
        if (record_status(record, id) != STATUS_UNREAD && can_change(id, record_status(record, id)))
            record_set(record, id, value_missing(STATUS_UNREAD));
    for (enum kind kind = KIND_FIRST_LIST; record->lists && kind < KIND_COUNT; kind++)
        if (can_change(KINDS[kind].first, record->lists[kind].status))
            record_clear_list(record, kind);
}

static bool says_more(enum status status, enum status than)
{
    return status == STATUS_OK || (status != STATUS_UNREAD && status_is_absent(than));
}

void record_overlay(struct record *record, const struct record *from)
{
    FOR_EACH_FIELD (id, record->kind)
        if (says_more(record_status(from, id), record_status(record, id)))
            record_set(record, id, record_get(from, id));
    for (enum kind kind = KIND_FIRST_LIST; record->lists && kind < KIND_COUNT; kind++) {
        const struct list *list = record_list(from, kind);
        if (!says_more(list->status, record_list(record, kind)->status) &&
            (!list->count || record_list(record, kind)->status != STATUS_UNREAD))
            continue;
        record_clear_list(record, kind);
        FOR_EACH_ROW (row, list)
            record_overlay(record_add_row(record, kind), row);
        record_list(record, kind)->status = list->status;
    }
}

struct list *record_list(const struct record *record, enum kind kind)
{
    assert(record->lists && kind >= KIND_FIRST_LIST);
    return &record->lists[kind];
}

struct record *record_add_row(struct record *record, enum kind kind)
{
    struct list *list = record_list(record, kind);
    list->rows = reserve(list->rows, &list->capacity, list->count + 1, sizeof *list->rows);
    list->rows[list->count] = record_new(kind);
    return &list->rows[list->count++];
}

void record_clear_list(struct record *record, enum kind kind)
{
    struct list *list = record_list(record, kind);
    FOR_EACH_ROW (row, list)
        record_free(row);
    free(list->rows);
    *list = (struct list){0};
}

double record_number(const struct record *record, enum field_id id)
{
    return record_has(record, id) ? record_get(record, id).number : 0;
}

bool record_flag(const struct record *record, enum field_id id)
{
    return record_number(record, id) != 0;
}

const char *record_text(const struct record *record, enum field_id id)
{
    const char *text = record_get(record, id).text;
    return text ? text : "";
}

enum status record_failure(const struct record *record)
{
    /* Failures are listed from the most telling to the least. */
    enum status worst = STATUS_COUNT;
    FOR_EACH_FIELD (id, record->kind) {
        enum status status = record_status(record, id);
        if (STATUS_WORDS[status].is_failure && status < worst)
            worst = status;
    }
    return worst == STATUS_COUNT ? STATUS_OK : worst;
}
