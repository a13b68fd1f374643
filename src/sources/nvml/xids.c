/* The driver's error reports, which it queues for each listener from the moment that it registers. */
#include "base/text.h"
#include "sources/nvml/readers.h"

enum {
    MOST_XIDS = 32 /* in one reading; the rest stay queued */
};

static unsigned start_listening(struct target *gpu)
{
    struct nvml_gpu *own = gpu->gpu;
    unsigned code = own->events ? NVML_SUCCESS : NVML(gpu, nvmlEventSetCreate, &own->events);
    return code ? code : NVML(gpu, nvmlDeviceRegisterEvents, gpu->handle, NVML_EVENT_XID, own->events);
}

void read_xids(struct target *gpu)
{
    char list[MOST_XIDS * 24] = "";
    struct nvml_event event = {0};
    if (!target_wants(gpu, F_XIDS))
        return;
    enum status *listening = &gpu->gpu->listening;
    if (*listening == STATUS_UNREAD || STATUS_WORDS[*listening].is_failure)
        *listening = nvml_status(start_listening(gpu));
    for (int i = 0; *listening == STATUS_OK && i < MOST_XIDS &&
                    NVML(gpu, nvmlEventSetWait_v2, gpu->gpu->events, &event, 0) == NVML_SUCCESS;
         i++)
        if (event.type == NVML_EVENT_XID)
            text_append(list, sizeof list, " ", "%u", (unsigned)event.data);
    if (*listening != STATUS_UNSUPPORTED && !STATUS_WORDS[*listening].is_failure)
        target_put(gpu, F_XIDS,
                   *list ? value_text(list) : value_missing(*listening == STATUS_OK ? STATUS_NOT_FOUND : *listening));
}
