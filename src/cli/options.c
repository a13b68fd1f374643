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
