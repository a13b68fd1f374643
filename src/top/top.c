#include "top/top.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/number.h"
#include "top/state.h"
#include "top/terminal.h"

/* How often the screen is renewed while no sample comes. */
static const double TICK_SECONDS = 1;

static bool receive(struct top *top, struct error *error)
{
    const struct snapshot *snapshot = &top->sampler.latest;
    if (!sampler_receive(&top->sampler, error))
        return false;
    if (top->sampler.is_busy)
        return true;
    FOR_EACH_DEVICE (device, snapshot)
        trend_add(&top->trends[device->index], &device->record);
    processes_arrange(&top->processes, snapshot);
    top->chosen = top->chosen < snapshot->count ? top->chosen : 0;
    return snapshot->count || fail(error, EXIT_NOT_FOUND, "the %s has no GPU", top->machine->from ? "file" : "driver");
}

static bool take_keys(struct top *top)
{
    bool has_any = false;
    for (int key; top->mode != LEAVING && (key = terminal_key()) != NO_KEY; has_any = true)
        keys_handle(top, key);
    return has_any;
}

static bool watch(struct top *top, double interval, struct error *error)
{
    struct sampler *sampler = &top->sampler;
    double sample_due = clock_steady();
    double paint_due = sample_due;
    while (top->mode != LEAVING && !terminal_is_done()) {
        if (!sampler->is_busy && clock_steady() >= sample_due) {
            sampler_ask(sampler);
            sample_due = top->machine->from ? INFINITY : sampler->busy_since + interval;
            paint_due = sampler->taken ? sampler->busy_since + TICK_SECONDS : paint_due;
        }
        if (clock_steady() >= paint_due) {
            screen_paint(top);
            paint_due = clock_steady() + TICK_SECONDS;
        }
        unsigned long taken = sampler->taken;
        double until = sampler->is_busy ? paint_due : smaller(paint_due, sample_due);
        if (terminal_wait(sampler->child.socket, until) && !terminal_is_done() && !receive(top, error))
            return false;
        if (take_keys(top) || sampler->taken != taken) {
            screen_paint(top);
            paint_due = clock_steady() + TICK_SECONDS;
        }
    }
    return true;
}

bool top_run(const struct collector_options *machine, double interval, struct error *error)
{
    struct request request = {0};
    request_add_list(&request, FIELD_LIST(H_NAME, H_TIME, H_DRIVER_VERSION, H_CUDA_VERSION));
    gpu_table_request(&request);
    processes_request(&request);

    AUTO_FREE struct top *top = allocate_zeroed(1, sizeof *top);
    top->machine = machine;
    /* The child comes first, so that it has none of the terminal's signal handlers. */
    bool is_well = sampler_start(&top->sampler, machine, &request, error) && terminal_open(error);
    if (is_well) {
        paint_start();
        is_well = watch(top, interval, error);
    }
    terminal_close();
    sampler_stop(&top->sampler);
    free(top->processes.entries);
    return is_well;
}
