#include "net/fleet/host_list.h"

#include <ctype.h>

#include "base/document.h"
#include "base/memory.h"
#include "base/plain_text.h"
#include "base/text.h"
#include "net/fleet/http.h"

enum {
    MOST_HOSTS = 4096,
    MOST_NAMES = 100000, /* a scheduler's file has a host once for each of its cores */
    MOST_NAME_BYTES = 4096,
    MOST_RANGES = 8,
    MOST_NUMBER = 999999999,
    MOST_PORT = 65535
};

struct expansion {
    json_t *hosts;
    const char *pattern;
    size_t made; /* repeats included */
    struct error *error;
};

size_t host_name_length(const char *address)
{
    return strlen(address) - (text_ends_with(address, USUAL_PORT) ? strlen(USUAL_PORT) : 0);
}

static bool is_address(const char *address, bool *has_port)
{
    AUTO_FREE char *host = text_copy(address);
    char *colon = strrchr(host, ':');
    unsigned port;
    *has_port = colon && !strchr(colon, ']');
    if (*has_port) {
        if (!text_to_unsigned(colon + 1, MOST_PORT, &port) || !port)
            return false;
        *colon = '\0';
    }
    if (*host != '[' || !text_ends_with(host, "]"))
        return host[strspn(host, "0123456789")] && text_has_only(host, ".-_"); /* 8 would be taken for 0.0.0.8 */
    host[strlen(host) - 1] = '\0';
    return text_has_only(host + 1, ":.");
}

static bool add_host(struct expansion *expansion, const char *name)
{
    const char *start = name + http_scheme_length(name);
    bool is_url = start > name;
    size_t length = is_url ? strcspn(start, "/") : strlen(start);
    AUTO_FREE char *address = text_format("%.*s", (int)length, start);
    bool has_port;
    if (!is_address(address, &has_port) || !text_has_only(start + length, "/.-_~%"))
        return fail(expansion->error, EXIT_USAGE, "\"%.100s\" is not HOST, HOST:PORT, [IPV6]:PORT or an HTTP URL",
                    name);
    AUTO_FREE char *key =
        allocated(strndup(name, is_url ? strlen(name) - text_ends_with(name, "/") : host_name_length(name)));
    for (char *letter = key; *letter && letter < key + (start - name) + length; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    json_object_set_new(expansion->hosts, key,
                        is_url ? json_string(key) : json_sprintf("http://%s%s", name, has_port ? "" : USUAL_PORT));
    if (++expansion->made > MOST_NAMES)
        fail(expansion->error, EXIT_USAGE, "the list is over the limit of %d names, repeats included", MOST_NAMES);
    else if (json_object_size(expansion->hosts) > MOST_HOSTS)
        fail(expansion->error, EXIT_USAGE, "the list is over the limit of %d hosts", MOST_HOSTS);
    else
        return true;
    return advise(expansion->error, "use --prometheus");
}

/* Brackets with a colon in them hold an IPv6 address. */
static const char *find_range(const char *text)
{
    const char *bracket = strchr(text, '[');
    while (bracket && bracket[strcspn(bracket, ":]")] == ':')
        bracket = strchr(bracket + 1, '[');
    return bracket;
}

static bool expand(struct expansion *expansion, const char *pattern, size_t depth)
{
    const char *opening = find_range(pattern);
    if (!opening)
        return add_host(expansion, pattern);
    if (depth == MOST_RANGES)
        return fail(expansion->error, EXIT_USAGE, "\"%.100s\" is over the limit of %d ranges", expansion->pattern,
                    MOST_RANGES);
    const char *closing = strchr(opening, ']');
    AUTO_FREE char *ranges = text_format("%.*s", closing ? (int)(closing - opening - 1) : 0, opening + 1);
    char *rest = ranges;
    for (char *range; (range = text_next(&rest, ","));) {
        const char *low = text_next(&range, "-");
        unsigned first;
        unsigned last;
        if (!text_to_unsigned(low, MOST_NUMBER, &first) ||
            !text_to_unsigned(range ? text_trim(range) : low, MOST_NUMBER, &last) || last < first)
            return fail(expansion->error, EXIT_USAGE,
                        "\"%.100s\" needs rising numbers in brackets, as in gpu[01-16,20]", expansion->pattern);
        for (unsigned number = first; number <= last; number++) {
            AUTO_FREE char *name =
                text_format("%.*s%0*u%s", (int)(opening - pattern), pattern, (int)strlen(low), number, closing + 1);
            if (!expand(expansion, name, depth + 1))
                return false;
        }
    }
    return true;
}

static size_t word_length(const char *text)
{
    size_t length = 0;
    for (bool is_inside = false; text[length] && (is_inside || !strchr(", \t\r\n", text[length])); length++)
        is_inside = text[length] == '[' || (is_inside && text[length] != ']');
    return length;
}

/* As MPI's slots=8. */
static bool is_setting(const char *word)
{
    AUTO_FREE char *name = allocated(strndup(word, strcspn(word, "=")));
    return strchr(word, '=') && text_has_only(name, "-_") && !strchr(word, ';');
}

static bool add_list(struct expansion *expansion, const char *list)
{
    bool has_host = false;
    while (*list) {
        size_t length = word_length(list);
        AUTO_FREE char *word = allocated(strndup(list, length));
        list += length ? length : 1;
        if (length > MOST_NAME_BYTES)
            return fail(expansion->error, EXIT_USAGE, "\"%.40s...\" is over the limit of %d bytes", word,
                        MOST_NAME_BYTES);
        if (!length || (has_host && is_setting(word)))
            continue;
        expansion->pattern = word;
        if (!expand(expansion, word, 0))
            return false;
        has_host = true;
    }
    return true;
}

bool host_list_add(json_t *hosts, const char *list, struct error *error)
{
    return add_list(&(struct expansion){hosts, .error = error}, list);
}

bool host_list_add_file(json_t *hosts, const char *path, struct error *error)
{
    struct error cause = {0};
    AUTO_FREE char *text = document_read(path, 1, &cause);
    if (!text) {
        fail(error, EXIT_USAGE, "cannot read %.100s: %s", path, cause.message);
        return advise(error, "%s", cause.remedy);
    }
    struct expansion expansion = {hosts, .error = &cause};
    char *rest = plain_text(text, strlen(text));
    for (size_t number = 1; rest; number++) {
        char *line = strsep(&rest, "\n");
        if (!add_list(&expansion, strsep(&line, "#"))) {
            fail(error, EXIT_USAGE, "%.100s, line %zu: %s", path, number, cause.message);
            return advise(error, "%s", *cause.remedy ? cause.remedy : "a title or a comment starts with #");
        }
    }
    return true;
}
