#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Fetches a list that may grow between calls: `while (nvml_list_again(&list)) list.code = NVML(...)`. */
struct nvml_list {
    size_t item_size;
    void *items;
    unsigned count, capacity, attempts, code;
};

#define NVML_LIST(name, size) __attribute__((cleanup(nvml_list_free))) struct nvml_list name = {.item_size = (size)}

enum {
    NVML_UNWRITTEN = 0xA5 /* every byte of a list before the call */
};

/* Once it returns false, `count` is within `capacity`, and is 0 unless the call succeeded. */
bool nvml_list_again(struct nvml_list *list);
void nvml_list_free(struct nvml_list *list);
