#include "format/cell.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

#include "base/clock.h"
#include "base/number.h"
#include "base/text.h"
#include "base/unicode.h"
#include "model/bus_id.h"

struct cell cell_printf(const char *format, ...)
{
    struct cell cell;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cell.text, sizeof cell.text, format, arguments);
    va_end(arguments);
    unicode_make_printable(cell.text);
    return cell;
}

struct cell cell_of_text(const char *text)
{
    return cell_printf("%s", text);
}

static struct cell number_cell(enum type_id id, double number)
{
    const struct type *type = &TYPES[id];
    number /= type->scale ? type->scale : 1;
    if (type->rounding != ROUND_NEAREST)
        number = type->rounding == ROUND_UP ? ceil(number) : floor(number);
    if (id == TYPE_WATTS)
        number = (float)number; /* nvidia-smi's last digit depends on this */
    return cell_printf("%.*f", type->digits, number);
}

static struct cell time_cell(const struct type *type, double seconds)
{
    struct date date = clock_date(seconds, type->date_format, localtime_r);
    return type->digits ? cell_printf("%s.%03d", date.text, date.milliseconds) : cell_of_text(date.text);
}

struct cell cell_bare(enum type_id id, struct value value)
{
    const struct type *type = &TYPES[id];
    struct bus_id address;
    if (value.status != STATUS_OK)
        return cell_of_text(STATUS_WORDS[value.status].phrase);
    switch (type->storage) {
    case STORED_NUMBER:
        return number_cell(id, value.number);
    case STORED_FLAG:
        return cell_of_text(type->words[value.number != 0]);
    case STORED_BITS:
        return cell_printf(type->is_lower_case ? "0x%0*" PRIx64 : "0x%0*" PRIX64, type->digits, value.bits);
    case STORED_TIME:
        return time_cell(type, value.number);
    default:
        return cell_of_text(id == TYPE_BUS_ID && bus_id_parse(value.text, &address) ? bus_id_nvidia_form(address).text
                                                                                    : value.text);
    }
}

struct cell cell_with_unit(enum type_id id, struct value value)
{
    const struct type *type = &TYPES[id];
    struct cell cell = cell_bare(id, value);
    if (value.status == STATUS_OK && (type->suffix || type->unit))
        text_append(cell.text, sizeof cell.text, type->suffix ? "" : " ", "%s",
                    type->suffix ? type->suffix : type->unit);
    return cell;
}

bool parse_hex(const char *text, uint64_t *bits)
{
    text += strncasecmp(text, "0x", 2) == 0 ? 2 : 0;
    size_t digits = strspn(text, "0123456789abcdefABCDEF");
    *bits = strtoull(text, NULL, 16);
    return digits > 0 && digits <= 16 && !text[digits];
}

static bool parse_number(const struct type *type, char *text, struct value *value)
{
    const char *unit = type->suffix ? type->suffix + strspn(type->suffix, " ") : type->unit;
    char *end = text + strspn(text, "-.0123456789");
    if (strcasecmp(end + strspn(end, " "), unit ? unit : "") != 0)
        return false;
    *end = '\0';
    if (!text_to_number(text, &value->number))
        return false;
    value->number *= type->scale ? type->scale : 1;
    return true;
}

static bool parse_time(const struct type *type, const char *text, struct value *value)
{
    struct tm parts = {.tm_isdst = -1};
    const char *rest = strptime(text, type->date_format, &parts);
    double fraction = 0;
    if (!rest || (*rest && (*rest != '.' || !text_to_number(rest, &fraction))))
        return false;
    value->number = (double)mktime(&parts) + fraction;
    return true;
}

static bool parse_flag(const struct type *type, const char *text, struct value *value)
{
    value->number = text_is_one_of(text, type->words[1]) || text_is_one_of(text, "Yes|Supported");
    return value->number || text_is_one_of(text, type->words[0]) || text_is_one_of(text, "No");
}

enum status cell_status(const char *text)
{
    if (!*text || text_is_one_of(text, "Not Supported|Function Not Found|Invalid Argument"))
        return STATUS_UNSUPPORTED;
    for (enum status status = STATUS_UNSUPPORTED; status < STATUS_COUNT; status++)
        if (text_is_one_of(text, STATUS_WORDS[status].phrase))
            return status;
    return STATUS_OK;
}

void cell_parse_into(struct record *record, enum field_id id, char *text)
{
    const struct type *type = field_type(id);
    struct value value = {cell_status(text), .text = text};
    struct bus_id address = {0};
    struct bus_id_text kernel_form;
    bool is_understood = true;
    if (value.status != STATUS_OK) {
        /* nothing to parse */
    } else if (type->storage == STORED_NUMBER) {
        is_understood = parse_number(type, text, &value);
    } else if (type->storage == STORED_FLAG) {
        is_understood = parse_flag(type, text, &value);
    } else if (type->storage == STORED_BITS) {
        is_understood = parse_hex(text, &value.bits);
    } else if (type->storage == STORED_TIME) {
        is_understood = parse_time(type, text, &value);
    } else if (FIELDS[id].type == TYPE_BUS_ID) {
        is_understood = bus_id_parse(text, &address);
        kernel_form = bus_id_kernel_form(address);
        value.text = kernel_form.text;
    }
    record_set(record, id, is_understood ? value : value_missing(STATUS_ERROR));
}
