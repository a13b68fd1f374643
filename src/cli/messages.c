#include <stdarg.h>

#include "base/text.h"
#include "base/unicode.h"
#include "cli/command.h"

void warn(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "anysmi: %s\n", unicode_make_printable(text));
}

int report(const struct error *error)
{
    warn("%s%s%s", error->message, *error->remedy ? "; " : "", error->remedy);
    return (int)error->code;
}

int report_for_gpu(const struct device *device, const struct error *error)
{
    const char *address = record_text(&device->record, F_BUS_ID);
    warn("GPU %u%s%s: %s%s%s", device->index, *address ? " at " : "", address, error->message,
         *error->remedy ? "; " : "", error->remedy);
    return (int)error->code;
}
