/* Allocation that cannot fail, and scope-bound cleanup. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define FOR_EACH(item, array) for (__typeof__(&(array)[0]) item = (array); (item) < (array) + COUNT_OF(array); (item)++)
#define AUTO_FREE __attribute__((cleanup(free_indirect)))

/* Returns its argument, the result of an allocation. Without memory the program ends with a message. */
void *allocated(void *pointer) __attribute__((returns_nonnull));

void *allocate_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));

/* Makes room for `needed` items, at least doubling the array when it has to move. */
void *reserve(void *items, size_t *capacity, size_t needed, size_t item_size);

static inline void free_indirect(void *address)
{
    free(*(void **)address);
}
