#include "collect/collector.h"

#include "base/clock.h"
#include "base/memory.h"
#include "collect/addresses.h"
#include "collect/driver.h"
#include "collect/inspect.h"
#include "model/derive.h"
#include "model/selection.h"
#include "sources/host/host.h"
#include "sources/nvml/nvml.h"
#include "sources/pci/pci.h"
#include "sources/saved/saved.h"

struct collector {
    struct collector_options options;
    struct snapshot machine;
    struct snapshot chosen; /* a view of the machine */
    struct quarantine quarantine;
    struct driver nvidia;
};

/* One at a time, so as not to wait for a hung GPU beyond the chosen ones; after a fault, all together. */
static void identify(struct collector *collector, const struct request *identities)
{
    struct snapshot *machine = &collector->machine;
    FOR_EACH_DEVICE (device, machine) {
        if (selection_is_settled(collector->options.ids, machine))
            return;
        driver_read(&collector->nvidia, &(struct snapshot){.devices = {device}, .count = 1}, identities);
        if (device_is_faulty(device)) {
            driver_read(&collector->nvidia, machine, identities);
            find_addresses_of_faulty(&collector->nvidia, machine);
            return;
        }
    }
}

static bool start_drivers(struct collector *collector, const struct request *identities, struct error *error)
{
    quarantine_load(&collector->quarantine);
    collector->nvidia =
        (struct driver){nvml_serve, &collector->options.source, &collector->quarantine, &collector->machine};
    if (!driver_start(&collector->nvidia, error))
        return false;
    record_set(&collector->machine.host, H_DEVICE_COUNT, value_number((double)collector->machine.count));
    FOR_EACH_DEVICE (device, &collector->machine)
        record_set(&device->record, F_VENDOR, value_text(VENDOR_NVIDIA));
    if (collector->options.ids)
        identify(collector, identities);
    return true;
}

struct collector *collector_open(const struct collector_options *options, struct error *error)
{
    struct request identities = {0};
    if (options->ids && !selection_prepare(options->ids, &identities, error))
        return NULL;

    struct collector *collector = allocate_zeroed(1, sizeof *collector);
    collector->options = *options;
    snapshot_init(&collector->machine);
    bool has_machine = options->from ? saved_load(options->from, &collector->machine, error)
                                     : start_drivers(collector, &identities, error);
    if (has_machine && selection_apply(options->ids, &collector->machine, &collector->chosen, error))
        return collector;
    collector_close(collector);
    return NULL;
}

const struct snapshot *collector_snapshot(const struct collector *collector)
{
    return &collector->chosen;
}

static void read_live(struct collector *collector, const struct request *request)
{
    struct snapshot *chosen = &collector->chosen;
    record_forget_changing(&chosen->host);
    FOR_EACH_DEVICE (device, chosen) {
        record_forget_changing(&device->record);
        device->fault = (struct fault){0};
    }
    record_set(&chosen->host, H_TIME, value_number(clock_wall()));
    driver_read(&collector->nvidia, chosen, request);
    find_addresses_of_faulty(&collector->nvidia, chosen);
    host_read(chosen, request, collector->options.source.root);
}

static void read_bus(struct collector *collector, const struct request *request)
{
    bool is_another_machine = collector->options.from && !*collector->options.source.root;
    if (is_another_machine || !request_has(request, F_NUMA_NODE))
        return;
    FOR_EACH_DEVICE (device, &collector->chosen) {
        struct value node = pci_numa_node(collector->options.source.root, record_text(&device->record, F_BUS_ID));
        if (node.status == STATUS_OK)
            record_set(&device->record, F_NUMA_NODE, node);
    }
}

/* Gives a reason to whatever was asked for and has none. */
static void settle(struct record *record, const struct request *request, enum status reason)
{
    FOR_EACH_FIELD (id, record->kind)
        if (request_has(request, id) && record_status(record, id) == STATUS_UNREAD)
            record_set(record, id, value_missing(reason));
    for (enum kind kind = KIND_FIRST_LIST; record->lists && kind < KIND_COUNT; kind++) {
        struct list *list = record_list(record, kind);
        if (!request_has_list(request, record->kind, kind))
            continue;
        FOR_EACH_ROW (row, list)
            settle(row, request, list->status == STATUS_OK && reason != STATUS_UNREAD ? STATUS_UNSUPPORTED : reason);
        if (list->status == STATUS_UNREAD)
            list->status = reason;
    }
}

void collector_read(struct collector *collector, const struct request *request)
{
    struct snapshot *chosen = &collector->chosen;
    bool is_live = !collector->options.from;
    struct request needed = *request;
    derive_add_inputs(&needed);

    if (is_live)
        read_live(collector, &needed);
    read_bus(collector, &needed);
    derive_fields(chosen, &needed);
    if (is_live)
        inspect_processes(chosen, &needed, &collector->options.source, &collector->quarantine);

    enum status silence = is_live ? STATUS_UNSUPPORTED : STATUS_UNREAD;
    settle(&chosen->host, &needed, silence);
    FOR_EACH_DEVICE (device, chosen)
        settle(&device->record, &needed, device_is_faulty(device) ? device->fault.status : silence);
}

struct fault collector_apply(struct collector *collector, const struct device *device, struct setting setting)
{
    return driver_apply(&collector->nvidia, device, setting);
}

void collector_close(struct collector *collector)
{
    if (!collector)
        return;
    driver_stop(&collector->nvidia);
    quarantine_free(&collector->quarantine);
    snapshot_free(&collector->machine);
    free(collector);
}
