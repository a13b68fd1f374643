#include "model/snapshot.h"

#include "base/memory.h"

void snapshot_init(struct snapshot *snapshot)
{
    snapshot->host = record_new(KIND_HOST);
    snapshot->count = 0;
}

void snapshot_free(struct snapshot *snapshot)
{
    FOR_EACH_DEVICE (device, snapshot) {
        record_free(&device->record);
        free(device);
    }
    snapshot->count = 0;
    record_free(&snapshot->host);
}

struct device *snapshot_add(struct snapshot *snapshot)
{
    if (snapshot->count == MAX_DEVICES)
        return NULL;
    struct device *device = allocate_zeroed(1, sizeof *device);
    device->index = (unsigned)snapshot->count;
    device->record = record_new(KIND_GPU);
    return snapshot->devices[snapshot->count++] = device;
}

struct fault fault_from_status(enum status status, const char *message)
{
    static const enum exit_code CODES[STATUS_COUNT] = {
        [STATUS_NO_PERMISSION] = EXIT_NO_PERMISSION,
        [STATUS_LOST] = EXIT_LOST,
        [STATUS_NEEDS_RESET] = EXIT_NEEDS_RESET,
    };
    struct fault fault = {.status = status};
    fail(&fault.error, CODES[status] ? CODES[status] : EXIT_OTHER, "%s", message);
    return fault;
}
