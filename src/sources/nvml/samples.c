/* Summaries of the short histories that the driver keeps. */

#include "base/memory.h"
#include "base/number.h"
#include "sources/nvml/readers.h"

/* The fields of one history, counted from its first. */
enum {
    DURATION,
    SAMPLE_COUNT,
    HIGHEST,
    LOWEST,
    MEAN,
    SUMMARY_SIZE
};

static const struct history {
    enum field_id first;
    unsigned what;
    double per_unit;
} HISTORIES[] = {
    {F_SAMPLES_GPU_DURATION, NVML_GPU_UTILIZATION_SAMPLES, 1},
    {F_SAMPLES_MEMORY_DURATION, NVML_MEMORY_UTILIZATION_SAMPLES, 1},
    {F_SAMPLES_ENCODER_DURATION, NVML_ENC_UTILIZATION_SAMPLES, 1},
    {F_SAMPLES_DECODER_DURATION, NVML_DEC_UTILIZATION_SAMPLES, 1},
    {F_SAMPLES_JPEG_DURATION, NVML_JPG_UTILIZATION_SAMPLES, 1},
    {F_SAMPLES_OFA_DURATION, NVML_OFA_UTILIZATION_SAMPLES, 1},
    {F_SAMPLES_POWER_DURATION, NVML_TOTAL_POWER_SAMPLES, 1000},
    {F_SAMPLES_SM_CLOCK_DURATION, NVML_PROCESSOR_CLK_SAMPLES, 1},
    {F_SAMPLES_MEMORY_CLOCK_DURATION, NVML_MEMORY_CLK_SAMPLES, 1},
};

static void read_history(struct target *gpu, const struct history *history)
{
    unsigned type = NVML_VALUE_TYPE_UNSIGNED_INT;
    NVML_LIST(list, sizeof(struct nvml_sample));
    while (nvml_list_again(&list))
        list.code = NVML(gpu, nvmlDeviceGetSamples, gpu->handle, history->what, 0, &type, &list.count, list.items);

    double summary[SUMMARY_SIZE] = {[SAMPLE_COUNT] = list.count, [HIGHEST] = -INFINITY, [LOWEST] = INFINITY};
    double earliest = INFINITY;
    double latest = 0;
    for (unsigned i = 0; i < list.count; i++) {
        const struct nvml_sample *sample = (const struct nvml_sample *)list.items + i;
        double reading = nvml_to_number(type, sample->value) / history->per_unit;
        summary[HIGHEST] = larger(summary[HIGHEST], reading);
        summary[LOWEST] = smaller(summary[LOWEST], reading);
        summary[MEAN] += reading / list.count;
        earliest = smaller(earliest, (double)sample->timestamp);
        latest = larger(latest, (double)sample->timestamp);
    }
    summary[DURATION] = (latest - earliest) / 1e6;

    enum status missing = list.code ? nvml_status(list.code) : STATUS_NOT_FOUND;
    for (unsigned part = 0; part < SUMMARY_SIZE; part++)
        target_put(gpu, history->first + part, list.count ? value_number(summary[part]) : value_missing(missing));
}

void read_sample_histories(struct target *gpu)
{
    FOR_EACH (history, HISTORIES)
        if (request_has_range(&gpu->pending, history->first, history->first + MEAN))
            read_history(gpu, history);
}
