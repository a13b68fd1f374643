/* The parts of this source. Each makes calls only if the target has a field of its own pending. */
#pragma once

#include "sources/nvml/binding.h"
#include "sources/nvml/buffer.h"

#define MEMORY_OUTPUTS(id)                                                                                             \
    OUTPUTS(OUT(id##_TOTAL, MEMBER(nvml_memory, total)), OUT(id##_FREE, MEMBER(nvml_memory, free)),                    \
            OUT(id##_USED, MEMBER(nvml_memory, used)))

/* A GPU and a MIG instance answer these alike. The older call counts the driver's reserve as used. */
#define MEMORY_BINDINGS(of)                                                                                            \
    CALL("nvmlDeviceGetMemoryInfo_v2", "dp",                                                                           \
         OUTPUTS(OUT(of##_MEMORY_TOTAL, MEMBER(nvml_memory_v2, total)),                                                \
                 OUT(of##_MEMORY_RESERVED, MEMBER(nvml_memory_v2, reserved)),                                          \
                 OUT(of##_MEMORY_USED, MEMBER(nvml_memory_v2, used)),                                                  \
                 OUT(of##_MEMORY_FREE, MEMBER(nvml_memory_v2, free))),                                                 \
         VERSION(nvml_memory_v2, 2)),                                                                                  \
        CALL("nvmlDeviceGetMemoryInfo", "dp", MEMORY_OUTPUTS(of##_MEMORY)),                                            \
        CALL("nvmlDeviceGetBAR1MemoryInfo", "dp", MEMORY_OUTPUTS(of##_BAR1))

extern const struct binding GPU_BINDINGS[];

/* startup.c: loads the library, starts the driver and counts the GPUs. */
bool nvml_start(struct nvml *nvml, struct fault *fault);

/* lists.c */
void read_excluded_devices(struct target *host);
void read_retired_pages(struct target *gpu);
void read_supported_clocks(struct target *gpu);
void read_accounted_processes(struct target *gpu);

/* samples.c */
void read_sample_histories(struct target *gpu);

/* xids.c */
void read_xids(struct target *gpu);

/* links.c */
void read_links(struct target *gpu);

/* peers.c: only once each GPU has answered for itself, since a call about two could hang on either. */
void read_peers(struct target *gpus, unsigned count);

/* instances.c */
struct instances {
    nvml_device handles[MAX_INSTANCES];
    unsigned indexes[MAX_INSTANCES];
    unsigned count;
};

enum status find_instances(struct target *gpu, struct instances *found);
void read_instances(struct target *gpu);

/* processes.c */
void read_processes(struct target *gpu);

/* intervals.c: readings that take time to make, and so are made for all GPUs at once, after the others. */
bool wants_intervals(const struct request *request);
void start_intervals(struct target *gpu);
void finish_intervals(struct target *gpus, unsigned count, bool one_call_at_a_time);

/* settings.c: the fault's code is EXIT_OK on success. */
struct fault apply_setting(struct target *gpu, struct setting setting);
