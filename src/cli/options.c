#include "cli/options.h"

#include <ctype.h>

#include "base/memory.h"
#include "base/text.h"

/* The length of the name that the argument starts with, or 0. A one-letter name may run into a number, as in -i0. */
static size_t name_length(const char *argument, const char *names)
{
    for (const char *name = names; name && *name; name += *name == '|') {
        size_t length = strcspn(name, "|");
        if (strncmp(argument, name, length) == 0) {
            unsigned char next = (unsigned char)argument[length];
            if (!next || next == '=' || (length == 2 && isdigit(next)))
                return length;
        }
        name += length;
    }
    return 0;
}

bool option_is(const char *argument, const char *names)
{
    return name_length(argument, names) > 0;
}

const struct option *options_find(const struct option_table *table, const char *argument)
{
    FOR_EACH_OPTION (option, table)
        if (option_is(argument, option->names))
            return option;
    return NULL;
}

/* Moves `at` to the option's last argument. */
static bool take(const struct option *option, char ***at, char ***kept, const char **value, struct error *error)
{
    const char *argument = **at;
    const char *next = (*at)[1];
    int length = (int)name_length(argument, option->names);
    const char *given = argument[length] ? argument + length + (argument[length] == '=') : NULL;
    bool is_optional = option->value && *option->value == '[';

    if (given && !option->value)
        return fail(error, EXIT_USAGE, "%.*s takes no value", length, argument);
    if (!given && option->value && next &&
        (is_optional ? isdigit((unsigned char)*next) || *next == '.' : !text_starts_with(next, "--")))
        given = *++*at;
    if (!given && option->value && !is_optional)
        return fail(error, EXIT_USAGE, "%s needs a value: %s", argument, option->value);
    given = given ? given : "";
    if (!*value)
        *value = given;
    else if (option->value && strstr(option->value, "..."))
        *(*kept)++ = (char *)given;
    else if (!text_equal(*value, given))
        return fail(error, EXIT_USAGE, "%.*s is given twice", length, argument);
    return true;
}

bool options_extract(const struct option_table *table, char **arguments, const char **values, struct error *error)
{
    char **kept = arguments;
    bool has_ended = false;
    for (char **at = arguments; *at; at++) {
        has_ended |= text_equal(*at, "--");
        const struct option *option = has_ended ? NULL : options_find(table, *at);
        if (!option)
            *kept++ = *at;
        else if (!take(option, &at, &kept, &values[option - table->options], error))
            return false;
    }
    *kept = NULL;
    return true;
}

char *option_spelling(const struct option *option)
{
    char spelling[128] = "";
    AUTO_FREE char *copy = text_copy(option->names);
    char *rest = copy;
    for (const char *name; (name = text_next(&rest, "|"));)
        text_append(spelling, sizeof spelling, ", ", "%s", name);
    if (option->value)
        text_append(spelling, sizeof spelling, " ", "%s", option->value);
    return text_copy(spelling);
}

bool parse_duration(const char *option, const char *text, double unit, double *seconds, struct error *error)
{
    const double shortest = 0.001;
    const double longest = 366 * 24 * 3600;
    if (text_to_number(text, seconds) && (*seconds *= unit) >= shortest && *seconds <= longest)
        return true;
    return fail(error, EXIT_USAGE, "%s takes a number of %s, from a millisecond to a year, not \"%.100s\"", option,
                unit == 1 ? "seconds" : "milliseconds", text);
}

bool parse_words(const char *option, const char *text, const char *const *known, unsigned *bits, struct error *error)
{
    AUTO_FREE char *copy = text_copy(text);
    char *rest = copy;
    for (const char *word; (word = text_next(&rest, ","));) {
        char all[128] = "";
        size_t i = 0;
        for (; known[i] && !text_is_one_of(word, known[i]); i++)
            text_append(all, sizeof all, ", ", "%.*s", (int)strcspn(known[i], "|"), known[i]);
        if (known[i])
            *bits |= 1U << i;
        else if (*word)
            return fail(error, EXIT_USAGE, "%s takes %s, not \"%.100s\"", option, all, word);
    }
    return true;
}

bool parse_missing(const char **value, struct error *error)
{
    *value = *value ? *value : "N/A";
    for (const char *at = *value; *at; at++)
        if (*at == ',' || iscntrl((unsigned char)*at))
            return fail(error, EXIT_USAGE, "--missing takes a value without commas or control characters");
    return true;
}

bool parse_whole(const struct option *option, const char *text, unsigned least, unsigned most, unsigned *count,
                 struct error *error)
{
    return !text || (text_to_unsigned(text, most, count) && *count >= least) ||
           fail(error, EXIT_USAGE, "%s takes a whole number from %u to %u, not \"%.100s\"",
                text_last_name(option->names), least, most, text);
}
