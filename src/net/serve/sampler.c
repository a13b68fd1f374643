#include <limits.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "model/vendor.h"
#include "net/serve/metrics.h"
#include "net/serve/reporter.h"
#include "sources/host/host.h"

static const double LONGEST_RENEWAL_PAUSE = 60;

struct sampler {
    const struct serve_options *options;
    struct request request;
    struct collector *collector; /* NULL until the machine could be opened */
    struct error trouble;        /* why it could not */
    struct xid_tally xids[MAX_DEVICES];
    double renewal_due, renewal_pause;
};

static void tally_xids(struct sampler *sampler)
{
    FOR_EACH_DEVICE (device, collector_snapshot(sampler->collector)) {
        struct xid_tally *tally = &sampler->xids[device->index];
        AUTO_FREE char *list = text_copy(record_text(&device->record, F_XIDS));
        char *rest = list;
        tally->is_kept |= *list || record_status(&device->record, F_XIDS) == STATUS_NOT_FOUND;
        for (const char *word; (word = text_next(&rest, " "));)
            tally->count += text_to_unsigned(word, UINT_MAX, &tally->last);
    }
}

/* A GPU that hangs, and a vendor's tool that fails, are tried again in good time without this. */
static bool could_gain_by_renewal(const struct snapshot *machine)
{
    FOR_EACH_DEVICE (device, machine) {
        const char *state = record_text(&device->record, F_STATE);
        if (text_is_one_of(state, STATE_FAULTY "|" STATE_NO_DRIVER "|" STATE_UNREACHABLE) &&
            device->fault.status != STATUS_TIMED_OUT)
            return true;
    }
    FOR_EACH_ROW (warning, record_list(&machine->host, KIND_WARNING))
        if (record_number(warning, W_EXIT_CODE) && text_equal(record_text(warning, W_SOURCE), VENDOR_NVIDIA))
            return true;
    return false;
}

static size_t count_gpus(const struct collector *collector)
{
    return collector ? collector_snapshot(collector)->count : 0;
}

/* A driver that was loaded anew answers only a new session. One with fewer GPUs would hide the loss of the others. */
static void renew_collector(struct sampler *sampler)
{
    const struct serve_options *options = sampler->options;
    struct collector_options machine = options->machine;
    machine.lists_driverless = true;
    struct collector *renewed = collector_open_after(sampler->collector, &machine, &sampler->trouble);
    bool is_better = renewed && count_gpus(renewed) >= count_gpus(sampler->collector);
    collector_close(is_better ? sampler->collector : renewed);
    sampler->collector = is_better ? renewed : sampler->collector;
    sampler->renewal_pause = smaller(larger(2 * sampler->renewal_pause, 1), LONGEST_RENEWAL_PAUSE);
    sampler->renewal_due = clock_steady() + sampler->renewal_pause;
}

static json_t *json_of_sample(const struct sampler *sampler, const struct snapshot *machine)
{
    struct request shown = sampler->request;
    FOR_EACH_FIELD (id, KIND_PROCESS)
        request_remove(&shown, sampler->options->shows_processes ? NO_FIELD : id);
    json_t *document = json_of_snapshot(machine, &shown, (struct row_filter){0});
    for (size_t i = 0; i < machine->count; i++)
        json_object_set_new(json_array_get(json_object_get(document, "devices"), i), "compute_processes",
                            json_of_value(TYPE_NUMBER, count_compute_processes(machine->devices[i])));
    return document;
}

static struct bulletin write_up(const struct sampler *sampler, const struct snapshot *machine, double began)
{
    struct sample sample = {machine, sampler->xids, clock_steady() - began};
    struct galley galley;
    galley_open(&galley);
    write_state_metrics(galley.out, &sample);
    write_field_metrics(galley.out, machine, sampler->options->shows_processes);
    if (sampler->options->has_dcgm_names)
        write_dcgm_metrics(galley.out, &sample);
    return galley_finish(&galley, json_of_sample(sampler, machine), false);
}

static struct bulletin take_sample(struct sampler *sampler)
{
    const struct collector_options *options = &sampler->options->machine;
    double began = clock_steady();
    if (sampler->collector) {
        collector_read(sampler->collector, &sampler->request);
        if (!options->from)
            tally_xids(sampler);
        return write_up(sampler, collector_snapshot(sampler->collector), began);
    }
    struct snapshot bare;
    snapshot_init(&bare);
    host_read(&bare, &sampler->request, options->source.root);
    snapshot_warn(&bare, "driver", &sampler->trouble);
    record_list(&bare.host, KIND_WARNING)->status = STATUS_OK;
    struct bulletin bulletin = write_up(sampler, &bare, began);
    snapshot_free(&bare);
    return bulletin;
}

static void renew_if_due(struct sampler *sampler)
{
    if (sampler->collector && !could_gain_by_renewal(collector_snapshot(sampler->collector)))
        sampler->renewal_pause = 0;
    else if (!sampler->options->machine.from && clock_steady() >= sampler->renewal_due)
        renew_collector(sampler);
}

static bool is_wanted_until(int socket, double moment)
{
    char unused;
    return child_receive(&(struct child){.socket = socket}, &unused, 1, moment) < 0;
}

void run_sampler(int socket, void *options)
{
    struct sampler sampler = {options};
    const double interval = sampler.options->sample_interval;
    request_state_metrics(&sampler.request);
    request_field_metrics(&sampler.request, sampler.options->shows_processes);
    if (sampler.options->has_dcgm_names)
        request_dcgm_metrics(&sampler.request);

    renew_collector(&sampler);
    if (!sampler.collector && (sampler.options->machine.from || sampler.trouble.code == EXIT_USAGE)) {
        bulletin_send((struct bulletin){.refusal = sampler.trouble}, socket);
        return;
    }
    for (double due = clock_steady(); bulletin_send(take_sample(&sampler), socket);) {
        renew_if_due(&sampler);
        due += interval * larger(1, ceil((clock_steady() - due) / interval));
        if (!is_wanted_until(socket, due))
            break;
    }
    collector_close(sampler.collector);
}
