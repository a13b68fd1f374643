/* The name of a file in adapters/, and then its tools' outputs. Any other name means gpu.yaml's CSV. */
#include <assert.h>

#include "base/memory.h"
#include "base/text.h"
#include "harness.h"
#include "sources/adapter/adapter.h"
#include "sources/adapter/builtin.h"

static const char SITE_ENTRY[] = "gpuconf: [{vendor: Site, discovery_file: /dev/card, metrics_cmd: never-run}]";

void fuzz(struct span input)
{
    static struct adapter_file files[64]; /* each is loaded once */
    AUTO_FREE char *name = text_of(next_piece(&input));
    size_t place = 0;
    while (BUILTINS[place].file && !text_equal(basename(BUILTINS[place].file), name))
        place++;
    assert(place < COUNT_OF(files));
    struct adapter_file *file = &files[place];
    if (!file->count)
        adapter_file_load(file, "adapter", BUILTINS[place].file ? BUILTINS[place].text : SITE_ENTRY,
                          &(struct error){0});
    assert(file->count);
    for (size_t i = 0; i < file->count; i++)
        read_outputs(&file->adapters[i], input);
}
