#include "base/memory.h"

#include <stdio.h>
#include <unistd.h>

#include "base/error.h"

void *allocated(void *pointer)
{
    if (pointer)
        return pointer;
    fputs("anysmi: out of memory\n", stderr);
    _exit(EXIT_OTHER);
}

void *allocate_zeroed(size_t count, size_t size)
{
    return allocated(calloc(count ? count : 1, size));
}

void *reserve(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    if (needed <= *capacity)
        return items;
    *capacity = needed > 2 * *capacity ? needed : 2 * *capacity;
    return allocated(reallocarray(items, *capacity, item_size));
}
