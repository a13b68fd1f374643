/* What the checks get to see, and how they answer. */
#pragma once

#include <jansson.h>

#include "doctor/doctor.h"
#include "doctor/kernel/signs.h"
#include "doctor/remedies.h"
#include "sources/pci/route.h"

struct counters {
    json_t *values; /* by check and key */
    double time;
};

struct exam {
    struct exam_options options;
    struct collector *collector; /* NULL if no GPU answers */
    struct snapshot machine;     /* a view of the collector's devices, and then of the unlisted */
    struct snapshot unlisted;
    struct request request;
    uint64_t chosen;          /* a bit for each check */
    const char *root;         /* NULL if there is no /sys to go with the GPUs */
    struct pci_route *routes; /* by place among the devices */
    bool is_virtual;
    bool is_confined; /* in a container or job, which may have only some of the GPUs */
    struct kernel_log log;
    char *excerpt;
    size_t excerpt_size;
    struct counters before, now;
    bool has_counted_errors;
};

/* One check, of one GPU or of the machine. */
struct visit {
    struct exam *exam;
    const char *check;
    struct findings *findings;
    size_t findings_before;
    const struct device *device; /* these three are NULL for the machine */
    const struct record *gpu;
    const struct pci_route *route;
};

typedef void check_function(const struct visit *visit);

/* The other GPUs of the same model that answer. */
#define FOR_EACH_SIBLING(each, visit)                                                                                  \
    for (const struct device *each = next_sibling(visit, NULL); each; (each) = next_sibling(visit, each))

const struct device *next_sibling(const struct visit *visit, const struct device *after);

struct finding *say(const struct visit *visit, enum level level, const char *remedy, const char *format, ...)
    PRINTF_LIKE(4);

/* Does nothing if the visit has had something else to say. */
void pass(const struct visit *visit, const char *format, ...) PRINTF_LIKE(2);

/* Whether the GPU has this reading. If it should have, the check is unknown. */
bool needs(const struct visit *visit, enum field_id id);

/* The same for one that older drivers' saved reports lack. */
bool may_have(const struct visit *visit, enum field_id id);

bool needs_list(const struct visit *visit, enum kind kind, const char *what);

/* Whether there is a /sys. Otherwise the check is unknown. */
bool needs_root(const struct visit *visit);

/* Whether an error counter has risen by more than chance allows at this rate a second. The caller frees the words. */
char *rise_of(const struct visit *visit, const char *key, double count, double harmless_rate);

/* For a check that needs a part of configuration space which cannot be read, or cannot be trusted. */
void say_config_is_hidden(const struct visit *visit);

static inline void place_finding(struct finding *finding, const char *address)
{
    snprintf(finding->address.text, sizeof finding->address.text, "%s", address);
}

bool is_off_bus(const struct exam *exam, const struct device *device);
bool is_answering(const struct device *device);

/* Passed to a guest, or kept from this job. */
bool is_someone_elses(const struct exam *exam, const struct device *device);

bool is_geforce(const struct record *gpu);

size_t count_own_gpus(const struct exam *exam);

static inline double site_limit(const struct visit *visit, enum limit limit)
{
    return visit->exam->options.site->limits[limit];
}

static inline double site_number(const struct visit *visit, enum expected_number number)
{
    return visit->exam->options.site->numbers[number];
}
