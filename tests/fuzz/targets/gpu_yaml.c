/* A gpu.yaml, and then outputs for its rules. */
#include "base/memory.h"
#include "harness.h"
#include "sources/adapter/adapter.h"

void fuzz(struct span input)
{
    AUTO_FREE char *text = text_of(next_piece(&input));
    struct error error = {0};
    struct adapter_file file = {0};
    bool is_good = adapter_file_load(&file, "gpu.yaml", text, &error);
    for (size_t i = 0; is_good && i < file.count; i++) {
        const struct adapter *adapter = &file.adapters[i];
        if (adapter->first_device && *adapter->first_device)
            free(device_node(adapter->first_device, 255));
        read_outputs(adapter, input);
    }
    adapter_file_free(&file);
}
