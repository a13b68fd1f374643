#include "net/fleet/host_list.h"

#include "base/document.h"
#include "base/memory.h"
#include "base/text.h"

enum {
    MOST_HOSTS = 4096,
    MOST_NAME_BYTES = 4096,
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
        return *host && text_has_only(host, ".-_");
    host[strlen(host) - 1] = '\0';
    return text_has_only(host + 1, ":.");
}

static bool add_host(struct expansion *expansion, const char *name)
{
    bool is_url = text_starts_with(name, "http://") || text_starts_with(name, "https://");
    const char *start = is_url ? strchr(name, '/') + 2 : name;
    size_t length = is_url ? strcspn(start, "/") : strlen(start);
    AUTO_FREE char *address = text_format("%.*s", (int)length, start);
    bool has_port;
    if (!is_address(address, &has_port) || !text_has_only(start + length, "/.-_~%"))
        return fail(expansion->error, EXIT_USAGE, "\"%.100s\" is not HOST, HOST:PORT, [IPV6]:PORT or an HTTP URL",
                    name);
    AUTO_FREE char *key = text_format("%.*s", (int)(is_url ? strlen(name) : host_name_length(name)), name);
    json_object_set_new(expansion->hosts, key,
                        is_url ? json_stringn(name, strlen(name) - text_ends_with(name, "/"))
                               : json_sprintf("http://%s%s", name, has_port ? "" : USUAL_PORT));
    if (++expansion->made <= MOST_HOSTS && json_object_size(expansion->hosts) <= MOST_HOSTS)
        return true;
    fail(expansion->error, EXIT_USAGE, "the list is over the limit of %d hosts", MOST_HOSTS);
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

static bool expand(struct expansion *expansion, const char *pattern)
{
    const char *opening = find_range(pattern);
    if (!opening)
        return add_host(expansion, pattern);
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
            if (!expand(expansion, name))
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

/* After a host, words such as MPI's slots=8 are passed over. */
bool host_list_add(json_t *hosts, const char *list, struct error *error)
{
    bool has_host = false;
    while (*list) {
        size_t length = word_length(list);
        AUTO_FREE char *word = allocated(strndup(list, length));
        list += length ? length : 1;
        if (length > MOST_NAME_BYTES)
            return fail(error, EXIT_USAGE, "\"%.40s...\" is over the limit of %d bytes", word, MOST_NAME_BYTES);
        if (!length || (has_host && strchr(word, '=')))
            continue;
        if (!expand(&(struct expansion){hosts, word, 0, error}, word))
            return false;
        has_host = true;
    }
    return true;
}

bool host_list_add_file(json_t *hosts, const char *path, struct error *error)
{
    struct error cause = {0};
    AUTO_FREE char *text = document_read(path, 1, &cause);
    if (!text) {
        fail(error, EXIT_USAGE, "cannot read %.100s: %s", path, cause.message);
        return advise(error, "%s", cause.remedy);
    }
    const char *line = text;
    for (size_t number = 1; *line; number++) {
        AUTO_FREE char *list = allocated(strndup(line, strcspn(line, "#\r\n")));
        if (!host_list_add(hosts, without_byte_order_mark(list), &cause)) {
            fail(error, EXIT_USAGE, "%.100s, line %zu: %s", path, number, cause.message);
            return advise(error, "%s", cause.remedy);
        }
        line += strcspn(line, "\r\n");
        line += *line == '\r';
        line += *line == '\n';
    }
    return true;
}
