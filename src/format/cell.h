/* One value as printable text, and back. A value that was not read is the phrase for its status. */
#pragma once

#include "base/error.h"
#include "model/record.h"

struct cell {
    char text[VALUE_TEXT_SIZE + 32];
};

struct cell cell_bare(enum type_id id, struct value value);

/* With its unit, as -q has it. */
struct cell cell_with_unit(enum type_id id, struct value value);

/* The reverse of cell_with_unit(). Text that fits no reading of the type gives STATUS_ERROR. */
void cell_parse_into(struct record *record, enum field_id id, char *text);

/* The status that a phrase such as N/A stands for, or STATUS_OK for other text. */
enum status cell_status(const char *text);

struct cell cell_of_text(const char *text);
struct cell cell_printf(const char *format, ...) PRINTF_LIKE(1);

static inline struct cell cell_of(const struct record *record, enum field_id id)
{
    return cell_bare(FIELDS[id].type, record_get(record, id));
}

/* The value, or `otherwise` whatever the reason for its absence. */
static inline struct cell cell_or(const struct record *record, enum field_id id, const char *otherwise)
{
    return record_has(record, id) ? cell_of(record, id) : cell_of_text(otherwise);
}

/* Accepts up to 16 hexadecimal digits, with or without 0x. */
bool parse_hex(const char *text, uint64_t *bits);
