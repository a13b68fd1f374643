#include "base/unicode.h"

#include <locale.h>
#include <stdbool.h>
#include <string.h>
#include <wchar.h>

#include "base/memory.h"

static const char ELLIPSIS[] = "...";
static const char REPLACEMENT[] = "\xEF\xBF\xBD";

struct character {
    size_t length;
    bool is_valid;
    int width; /* negative unless printable */
};

static bool reorders_text(wchar_t code)
{
    return (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

static struct character decode(const char *text)
{
    unsigned char first = (unsigned char)*text;
    if (first < 0x80)
        return (struct character){1, true, first >= ' ' && first != 0x7F ? 1 : -1};

    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t previous = uselocale(utf8);
    wchar_t code = 0;
    size_t length = mbrtowc(&code, text, strnlen(text, 4), &(mbstate_t){0});
    int width = wcwidth(code);
    uselocale(previous);

    if (length > 4 || code > 0x10FFFF)
        return (struct character){1, false, -1};
    return (struct character){length, true, reorders_text(code) ? -1 : width};
}

char *unicode_make_printable(char *text)
{
    char *out = text;
    for (const char *in = text; *in;) {
        struct character character = decode(in);
        if (character.width < 0)
            *out++ = '?';
        else
            out = (char *)memmove(out, in, character.length) + character.length;
        in += character.length;
    }
    *out = '\0';
    return text;
}

char *unicode_valid_copy(const char *text)
{
    char *copy = allocate_zeroed(strlen(text) + 1, strlen(REPLACEMENT));
    for (char *out = copy; *text;) {
        struct character character = decode(text);
        out = character.is_valid ? mempcpy(out, text, character.length) : stpcpy(out, REPLACEMENT);
        text += character.length;
    }
    return copy;
}

int unicode_width(const char *text)
{
    int width = 0;
    while (*text) {
        struct character character = decode(text);
        width += character.width;
        text += character.length;
    }
    return width;
}

size_t unicode_fitting(const char *text, int columns)
{
    size_t length = 0;
    while (text[length]) {
        struct character character = decode(text + length);
        if ((columns -= character.width) < 0)
            break;
        length += character.length;
    }
    return length;
}

char *unicode_cut_end(char *text, int columns)
{
    if (unicode_width(text) > columns)
        memcpy(text + unicode_fitting(text, columns - (int)strlen(ELLIPSIS)), ELLIPSIS, sizeof ELLIPSIS);
    return text;
}

char *unicode_cut_start(char *text, int columns)
{
    int excess = unicode_width(text) - columns;
    if (excess <= 0)
        return text;
    const char *kept = text;
    for (excess += (int)strlen(ELLIPSIS); excess > 0 && *kept;) {
        struct character character = decode(kept);
        excess -= character.width;
        kept += character.length;
    }
    memmove(mempcpy(text, ELLIPSIS, strlen(ELLIPSIS)), kept, strlen(kept) + 1);
    return text;
}
