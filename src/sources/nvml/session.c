#include "sources/nvml/session.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"

struct meaning {
    enum status status;
    enum exit_code exit_code;
};

static struct meaning meaning_of(unsigned code)
{
    static const struct meaning MEANINGS[] = {
        [NVML_SUCCESS] = {STATUS_OK, EXIT_OK},
        /* An old driver answers so to an enumerated argument that is newer than itself. */
        [NVML_ERROR_INVALID_ARGUMENT] = {STATUS_UNSUPPORTED, EXIT_USAGE},
        [NVML_ERROR_NOT_SUPPORTED] = {STATUS_UNSUPPORTED, EXIT_UNSUPPORTED},
        [NVML_ERROR_NO_PERMISSION] = {STATUS_NO_PERMISSION, EXIT_NO_PERMISSION},
        [NVML_ERROR_NOT_FOUND] = {STATUS_NOT_FOUND, EXIT_NOT_FOUND},
        [NVML_ERROR_INSUFFICIENT_POWER] = {STATUS_ERROR, EXIT_POWER_CABLES},
        [NVML_ERROR_DRIVER_NOT_LOADED] = {STATUS_ERROR, EXIT_NO_DRIVER},
        [NVML_ERROR_TIMEOUT] = {STATUS_TIMED_OUT, EXIT_OTHER},
        [NVML_ERROR_IRQ_ISSUE] = {STATUS_ERROR, EXIT_INTERRUPTS},
        [NVML_ERROR_LIBRARY_NOT_FOUND] = {STATUS_ERROR, EXIT_NO_LIBRARY},
        [NVML_ERROR_FUNCTION_NOT_FOUND] = {STATUS_UNSUPPORTED, EXIT_NO_FUNCTION},
        [NVML_ERROR_CORRUPTED_INFOROM] = {STATUS_ERROR, EXIT_CORRUPT_INFOROM},
        [NVML_ERROR_GPU_IS_LOST] = {STATUS_LOST, EXIT_LOST},
        [NVML_ERROR_RESET_REQUIRED] = {STATUS_NEEDS_RESET, EXIT_NEEDS_RESET},
        [NVML_ERROR_OPERATING_SYSTEM] = {STATUS_NO_PERMISSION, EXIT_BLOCKED},
        [NVML_ERROR_LIB_RM_VERSION_MISMATCH] = {STATUS_ERROR, EXIT_MISMATCH},
        [NVML_ERROR_NO_DATA] = {STATUS_NOT_FOUND, EXIT_OTHER},
        [NVML_ERROR_VGPU_ECC_NOT_SUPPORTED] = {STATUS_UNSUPPORTED, EXIT_UNSUPPORTED},
        [NVML_ERROR_ARGUMENT_VERSION_MISMATCH] = {STATUS_UNSUPPORTED, EXIT_UNSUPPORTED},
        [NVML_ERROR_DEPRECATED] = {STATUS_DEPRECATED, EXIT_UNSUPPORTED},
        [NVML_ERROR_GPU_NOT_FOUND] = {STATUS_LOST, EXIT_LOST},
    };
    bool is_known = code < COUNT_OF(MEANINGS) && MEANINGS[code].status != STATUS_UNREAD;
    return is_known ? MEANINGS[code] : (struct meaning){STATUS_ERROR, EXIT_OTHER};
}

enum status nvml_status(unsigned code)
{
    return meaning_of(code).status;
}

const char *nvml_words(const struct nvml *nvml, unsigned code)
{
    __typeof__(nvmlErrorString) *describe = dlsym(nvml->library, "nvmlErrorString");
    const char *words = describe ? describe(code) : NULL;
    return words ? words : STATUS_WORDS[nvml_status(code)].phrase;
}

struct fault nvml_fault(const struct nvml *nvml, unsigned code, const char *prefix)
{
    struct fault fault = {.status = nvml_status(code)};
    fail(&fault.error, meaning_of(code).exit_code, "%s%s", prefix, nvml_words(nvml, code));
    return fault;
}

static bool has_used_its_time(const struct target *target)
{
    return target->gpu && target->gpu->failing_seconds > target->nvml->options->timeout;
}

bool nvml_enter(struct target *target, const char *symbol)
{
    target->function = has_used_its_time(target) ? NULL : dlsym(target->nvml->library, symbol);
    if (!target->function)
        return false;
    feed_announce(&target->nvml->feed, target->place, symbol, target->manner);
    target->called_at = clock_steady();
    return true;
}

/* A sick GPU may fail every call, each slowly but within the timeout. Together they get one timeout. */
unsigned nvml_leave(struct target *target, unsigned code)
{
    if (!target->gpu || !STATUS_WORDS[nvml_status(code)].is_failure)
        return code;
    target->gpu->failing_seconds += clock_steady() - target->called_at;
    if (has_used_its_time(target)) {
        struct fault fault =
            nvml_fault(target->nvml, code, "its calls keep failing slowly, so the rest were not made: ");
        advise(&fault.error, "look for Xid errors in the kernel log");
        feed_fault(&target->nvml->feed, target->place.device, &fault);
    }
    return code;
}

unsigned nvml_refusal(const struct target *target)
{
    return has_used_its_time(target) ? NVML_ERROR_TIMEOUT : NVML_ERROR_FUNCTION_NOT_FOUND;
}

/* On x86-64 and AArch64 up to six integers and pointers go in the same registers, and spare ones are ignored. */
unsigned nvml_any_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

unsigned nvml_call_shaped(struct target *target, const char *symbol, const char *shape, const unsigned *inputs,
                          void *out)
{
    uintptr_t a[6] = {0};
    uint64_t *slot = out;
    for (size_t i = 0; shape[i]; i++) {
        switch (shape[i]) {
        case 'd':
            a[i] = (uintptr_t)target->handle;
            break;
        case 'i':
            a[i] = target->item;
            break;
        case 'u':
            a[i] = *inputs++;
            break;
        case 'p':
            a[i] = (uintptr_t)slot++;
            break;
        default:
            a[i] = NVML_TEXT_SIZE;
        }
    }
    return NVML_LIKE(target, nvml_any_function, symbol, a[0], a[1], a[2], a[3], a[4], a[5]);
}

void target_put(struct target *target, enum field_id id, struct value value)
{
    if (!target_wants(target, id))
        return;
    if (value.status != STATUS_UNSUPPORTED && value.status != STATUS_DEPRECATED)
        request_remove(&target->pending, id);
    if (value.status == STATUS_UNSUPPORTED)
        return; /* the parent concludes that from silence, and an earlier "deprecated" stands */
    if (target->record)
        record_set(target->record, id, value);
    feed_value(&target->nvml->feed, target->place, id, value);
}

struct target target_row(const struct target *owner, unsigned *count)
{
    struct target row = *owner;
    row.place.row = (*count)++;
    row.record = NULL;
    return row;
}

void target_open_list(struct target *target, enum kind kind)
{
    feed_list(&target->nvml->feed, target->place.device, kind, STATUS_UNREAD);
}

void target_close_list(struct target *target, enum kind kind, enum status status)
{
    record_list(target->record, kind)->status = status;
    feed_list(&target->nvml->feed, target->place.device, kind, status);
}

double nvml_to_number(unsigned type, union nvml_number number)
{
    switch (type) {
    case NVML_VALUE_TYPE_DOUBLE:
        return number.real;
    case NVML_VALUE_TYPE_UNSIGNED_INT:
        return number.u32;
    case NVML_VALUE_TYPE_SIGNED_LONG_LONG:
        return (double)number.i64;
    case NVML_VALUE_TYPE_SIGNED_INT:
        return number.i32;
    case NVML_VALUE_TYPE_UNSIGNED_SHORT:
        return number.u16;
    default:
        return (double)number.u64;
    }
}

bool nvml_list_again(struct nvml_list *list)
{
    enum {
        FIRST_CAPACITY = 256,
        LARGEST_CAPACITY = 65536,
        MOST_ATTEMPTS = 4
    };
    if (list->attempts && (list->code != NVML_ERROR_INSUFFICIENT_SIZE || list->attempts == MOST_ATTEMPTS)) {
        list->count = list->code == NVML_SUCCESS ? MIN(list->count, list->capacity) : 0;
        return false;
    }
    list->attempts++;
    list->capacity = MIN(2 * (size_t)MAX(list->count, list->capacity) + FIRST_CAPACITY, LARGEST_CAPACITY);
    list->count = list->capacity;
    list->items = allocated(reallocarray(list->items, list->capacity, list->item_size));
    memset(list->items, NVML_UNWRITTEN, list->capacity * list->item_size);
    return true;
}

void nvml_list_free(struct nvml_list *list)
{
    free(list->items);
}
