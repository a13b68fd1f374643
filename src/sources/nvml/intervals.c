/* Readings that span time: PCIe throughput, which the driver samples for 20 ms, and the share of time spent slowed. */
#include <dlfcn.h>
#include <pthread.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/number.h"
#include "sources/nvml/readers.h"

static const double SHORTEST_WINDOW = 0.02;
static const size_t STACK_BYTES = 2 << 20; /* glibc keeps 40 MiB of stacks for the next sample: those of 8 GPUs fit */
static const char THROUGHPUT_CALL[] = "nvmlDeviceGetPcieThroughput";

static const struct {
    enum field_id field;
    unsigned policy, field_id;
} VIOLATIONS[] = {
    {F_VIOLATION_POWER, NVML_PERF_POLICY_POWER, NVML_FI_DEV_PERF_POLICY_POWER},
    {F_VIOLATION_THERMAL, NVML_PERF_POLICY_THERMAL, NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN},
};

static const struct direction {
    enum field_id field;
    unsigned counter;
} DIRECTIONS[] = {{F_PCIE_TX, NVML_PCIE_UTIL_TX_BYTES}, {F_PCIE_RX, NVML_PCIE_UTIL_RX_BYTES}};

struct sampling {
    struct target *gpu;
    const struct direction *direction;
    __typeof__(nvmlDeviceGetPcieThroughput) *function;
    pthread_t thread;
    bool has_thread;
    unsigned code, kilobytes_a_second;
};

bool wants_intervals(const struct request *request)
{
    return request_has_any(request, FIELD_LIST(F_PCIE_TX, F_PCIE_RX, F_VIOLATION_POWER, F_VIOLATION_THERMAL));
}

static struct violation_counter read_counter(struct target *gpu, size_t which)
{
    struct violation_counter counter = {0};
    counter.code = NVML(gpu, nvmlDeviceGetViolationStatus, gpu->handle, VIOLATIONS[which].policy, &counter.last);
    bool is_withdrawn = counter.code == NVML_ERROR_DEPRECATED || nvml_status(counter.code) == STATUS_UNSUPPORTED;
    unsigned successor = is_withdrawn ? field_id_in_driver(gpu, VIOLATIONS[which].field_id) : 0;
    if (successor) {
        struct nvml_field_value value = {successor, .code = NVML_ERROR_NOT_SUPPORTED};
        unsigned code = NVML(gpu, nvmlDeviceGetFieldValues, gpu->handle, 1, &value);
        counter.code = code ? code : value.code;
        counter.last = (struct nvml_violation){(uint64_t)value.timestamp, value.value.u64};
    }
    counter.read_at = clock_steady();
    return counter;
}

void start_intervals(struct target *gpu)
{
    for (size_t i = 0; i < COUNT_OF(VIOLATIONS); i++) {
        struct violation_counter *counter = &gpu->gpu->violations[i];
        if (target_wants(gpu, VIOLATIONS[i].field) && (!counter->read_at || counter->code != NVML_SUCCESS))
            *counter = read_counter(gpu, i);
    }
}

static struct value share_between(const struct violation_counter *start, const struct violation_counter *end)
{
    if (end->code != NVML_SUCCESS)
        return value_missing(nvml_status(end->code));
    if (end->last.slowed_ns < start->last.slowed_ns)
        return value_missing(STATUS_NOT_FOUND); /* the counter was reset */
    bool has_own_clock = end->last.reference_us > start->last.reference_us;
    double seconds = has_own_clock ? (double)(end->last.reference_us - start->last.reference_us) / 1e6
                                   : end->read_at - start->read_at;
    return value_number(smaller(100, (double)(end->last.slowed_ns - start->last.slowed_ns) / 1e7 / seconds));
}

static void finish_violations(struct target *gpu)
{
    for (size_t i = 0; i < COUNT_OF(VIOLATIONS); i++) {
        if (!target_wants(gpu, VIOLATIONS[i].field))
            continue;
        struct violation_counter *counter = &gpu->gpu->violations[i];
        struct violation_counter start = *counter;
        if (start.code == NVML_SUCCESS) {
            clock_sleep_until(start.read_at + SHORTEST_WINDOW);
            *counter = read_counter(gpu, i);
        }
        target_put(gpu, VIOLATIONS[i].field, share_between(&start, counter));
    }
}

static void *sample_throughput(void *context)
{
    struct sampling *sampling = context;
    sampling->code =
        sampling->function(sampling->gpu->handle, sampling->direction->counter, &sampling->kilobytes_a_second);
    return NULL;
}

static void start_sampling(struct sampling *sampling)
{
    struct target *gpu = sampling->gpu;
    sampling->function = dlsym(gpu->nvml->library, THROUGHPUT_CALL);
    if (!sampling->function || nvml_refusal(gpu) == NVML_ERROR_TIMEOUT)
        return;
    feed_announce(&gpu->nvml->feed, gpu->place, THROUGHPUT_CALL, CALL_AMONG_OTHERS);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sampling->has_thread = pthread_create(&sampling->thread, &attributes, sample_throughput, sampling) == 0;
    pthread_attr_destroy(&attributes);
}

static void finish_sampling(struct sampling *sampling)
{
    struct target *gpu = sampling->gpu;
    if (sampling->has_thread) {
        feed_announce(&gpu->nvml->feed, gpu->place, THROUGHPUT_CALL, CALL_AMONG_OTHERS);
        pthread_join(sampling->thread, NULL);
    } else {
        sampling->code = NVML(gpu, nvmlDeviceGetPcieThroughput, gpu->handle, sampling->direction->counter,
                              &sampling->kilobytes_a_second);
    }
    target_put(gpu, sampling->direction->field,
               sampling->code ? value_missing(nvml_status(sampling->code))
                              : value_number(1000.0 * sampling->kilobytes_a_second));
}

void finish_intervals(struct target *gpus, unsigned count, bool one_call_at_a_time)
{
    AUTO_FREE struct sampling *samplings = allocate_zeroed(count * COUNT_OF(DIRECTIONS), sizeof *samplings);
    struct sampling *end = samplings;
    for (unsigned i = 0; i < count; i++)
        FOR_EACH (direction, DIRECTIONS)
            if (target_wants(&gpus[i], direction->field))
                *end++ = (struct sampling){&gpus[i], direction};

    for (struct sampling *sampling = samplings; sampling < end && !one_call_at_a_time; sampling++)
        start_sampling(sampling);
    for (struct sampling *sampling = samplings; sampling < end; sampling++)
        finish_sampling(sampling);
    for (unsigned i = 0; i < count; i++) {
        finish_violations(&gpus[i]);
        feed_device_finished(&gpus[i].nvml->feed, gpus[i].place.device);
    }
}
