#include "health/usage.h"

#include "base/text.h"
#include "model/derive.h"

char *job_on(const struct record *gpu)
{
    FOR_EACH_ROW (process, record_list(gpu, KIND_PROCESS))
        if (!text_equal(record_text(process, P_TYPE), "G"))
            return text_format("process %.0f (%.80s) is using it", record_number(process, P_ID),
                               record_text(process, P_NAME));
    if (has_much_unowned_memory(gpu))
        return text_format("a process that is not listed here holds %.0f MiB of it",
                           record_number(gpu, F_MEMORY_UNOWNED) / 0x1p20);
    return NULL;
}
