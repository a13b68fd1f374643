/* The lists that are one call and a loop: excluded GPUs, retired pages, supported clocks and accounting. */
#include <sys/param.h>

#include "base/memory.h"
#include "model/causes.h"
#include "sources/nvml/convert.h"
#include "sources/nvml/readers.h"

static const struct binding EXCLUDED_BINDINGS[] = {
    CALL("nvmlGetExcludedDeviceInfoByIndex", "ip",
         OUTPUTS(OUT(X_BUS_ID, MEMBER(nvml_excluded, pci.bus_id), .convert = as_bus_id),
                 OUT(X_UUID, MEMBER(nvml_excluded, uuid)))),
    {0},
};

static const struct binding ACCOUNTED_BINDINGS[] = {
    CALL("nvmlDeviceGetAccountingStats", "dip",
         OUTPUTS(OUT(A_UTIL_GPU, MEMBER(nvml_accounting, gpu)), OUT(A_UTIL_MEMORY, MEMBER(nvml_accounting, memory)),
                 OUT(A_MEMORY, MEMBER(nvml_accounting, max_memory)), OUT(A_TIME, MEMBER(nvml_accounting, time_ms)),
                 OUT(A_RUNNING, MEMBER(nvml_accounting, is_running)))),
    {0},
};

void read_excluded_devices(struct target *host)
{
    if (!request_has_kind(&host->pending, KIND_EXCLUDED))
        return;
    target_open_list(host, KIND_EXCLUDED);
    unsigned count = 0;
    unsigned code = NVML(host, nvmlGetExcludedDeviceCount, &count);
    for (unsigned rows = 0; code == NVML_SUCCESS && rows < MIN(count, MAX_DEVICES);) {
        struct target row = target_row(host, &rows);
        row.item = row.place.row;
        bindings_read(&row, EXCLUDED_BINDINGS);
    }
    target_close_list(host, KIND_EXCLUDED, nvml_status(code));
}

static unsigned read_pages_retired_for(struct target *gpu, unsigned cause, unsigned *rows)
{
    NVML_LIST(pages, 2 * sizeof(uint64_t)); /* the addresses, and after them the times */
    while (nvml_list_again(&pages))
        pages.code = NVML(gpu, nvmlDeviceGetRetiredPages_v2, gpu->handle, cause, &pages.count, pages.items,
                          (uint64_t *)pages.items + pages.capacity);
    target_put(gpu, RETIREMENT_CAUSES[cause].count,
               pages.code ? value_missing(nvml_status(pages.code)) : value_number(pages.count));

    const uint64_t *addresses = pages.items;
    for (unsigned i = 0; rows && i < pages.count; i++) {
        struct target row = target_row(gpu, rows);
        target_put(&row, R_CAUSE, value_text(RETIREMENT_CAUSES[cause].name));
        target_put(&row, R_ADDRESS, value_bits(addresses[i]));
        target_put(&row, R_TIME, as_time(&(struct answer){.number = (double)addresses[pages.capacity + i]}));
    }
    return pages.code;
}

void read_retired_pages(struct target *gpu)
{
    bool wants_rows = request_has_kind(&gpu->pending, KIND_RETIRED_PAGE);
    unsigned rows = 0;
    unsigned code = NVML_SUCCESS;
    if (wants_rows)
        target_open_list(gpu, KIND_RETIRED_PAGE);
    for (unsigned cause = 0; cause < COUNT_OF(RETIREMENT_CAUSES); cause++) {
        if (!wants_rows && !target_wants(gpu, RETIREMENT_CAUSES[cause].count))
            continue;
        unsigned result = read_pages_retired_for(gpu, cause, wants_rows ? &rows : NULL);
        code = code ? code : result;
    }
    if (wants_rows)
        target_close_list(gpu, KIND_RETIRED_PAGE, nvml_status(code));
}

static unsigned read_graphics_clocks(struct target *gpu, unsigned memory_clock, unsigned *rows)
{
    NVML_LIST(clocks, sizeof(unsigned));
    while (nvml_list_again(&clocks))
        clocks.code =
            NVML(gpu, nvmlDeviceGetSupportedGraphicsClocks, gpu->handle, memory_clock, &clocks.count, clocks.items);
    for (unsigned i = 0; i < clocks.count; i++) {
        struct target row = target_row(gpu, rows);
        target_put(&row, C_MEMORY, value_number(memory_clock));
        target_put(&row, C_GRAPHICS, value_number(((const unsigned *)clocks.items)[i]));
    }
    return clocks.code;
}

void read_supported_clocks(struct target *gpu)
{
    if (!request_has_kind(&gpu->pending, KIND_SUPPORTED_CLOCK))
        return;
    target_open_list(gpu, KIND_SUPPORTED_CLOCK);
    NVML_LIST(clocks, sizeof(unsigned));
    while (nvml_list_again(&clocks))
        clocks.code = NVML(gpu, nvmlDeviceGetSupportedMemoryClocks, gpu->handle, &clocks.count, clocks.items);
    unsigned code = clocks.code;
    for (unsigned i = 0, rows = 0; i < clocks.count && code == NVML_SUCCESS; i++)
        code = read_graphics_clocks(gpu, ((const unsigned *)clocks.items)[i], &rows);
    target_close_list(gpu, KIND_SUPPORTED_CLOCK, nvml_status(code));
}

void read_accounted_processes(struct target *gpu)
{
    if (!request_has_kind(&gpu->pending, KIND_ACCOUNTED))
        return;
    target_open_list(gpu, KIND_ACCOUNTED);
    NVML_LIST(pids, sizeof(unsigned));
    while (nvml_list_again(&pids))
        pids.code = NVML(gpu, nvmlDeviceGetAccountingPids, gpu->handle, &pids.count, pids.items);
    for (unsigned rows = 0; rows < pids.count;) {
        struct target row = target_row(gpu, &rows);
        row.item = ((const unsigned *)pids.items)[row.place.row];
        target_put(&row, A_PID, value_number(row.item));
        bindings_read(&row, ACCOUNTED_BINDINGS);
    }
    target_close_list(gpu, KIND_ACCOUNTED, nvml_status(pids.code));
}
