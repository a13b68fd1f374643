#include "format/markup.h"

#include <string.h>

void markup_write(FILE *out, const char *text)
{
    static const char SPECIAL[] = "<>&\"";
    static const char *const ENTITIES[] = {"&lt;", "&gt;", "&amp;", "&quot;"};
    for (; *text; text++) {
        const char *special = strchr(SPECIAL, *text);
        if (special)
            fputs(ENTITIES[special - SPECIAL], out);
        else
            fputc(*text, out);
    }
}
