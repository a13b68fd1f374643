#include "model/bus_id.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

bool bus_id_parse(const char *text, struct bus_id *id)
{
    unsigned parts[4];
    char separators[4] = "";
    for (size_t i = 0;; i++) {
        size_t digits = strspn(text, "0123456789abcdefABCDEF");
        if (digits == 0 || digits > 8 || (i == 3 && text[digits]))
            return false;
        parts[i] = (unsigned)strtoul(text, NULL, 16);
        if (!text[digits])
            break;
        separators[i] = text[digits];
        text += digits + 1;
    }
    if (text_equal(separators, "::."))
        *id = (struct bus_id){parts[0], parts[1], parts[2], parts[3]};
    else if (text_equal(separators, "::"))
        *id = (struct bus_id){parts[0], parts[1], parts[2], 0};
    else if (text_equal(separators, ":."))
        *id = (struct bus_id){0, parts[0], parts[1], parts[2]};
    else
        return false;
    return true;
}

struct bus_id_text bus_id_kernel_form(struct bus_id id)
{
    struct bus_id_text form;
    snprintf(form.text, sizeof form.text, "%04x:%02x:%02x.%x", id.domain, id.bus, id.device, id.function);
    return form;
}

struct bus_id_text bus_id_nvidia_form(struct bus_id id)
{
    struct bus_id_text form;
    snprintf(form.text, sizeof form.text, "%08X:%02X:%02X.%X", id.domain, id.bus, id.device, id.function);
    return form;
}
