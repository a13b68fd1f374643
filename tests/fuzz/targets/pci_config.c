/* The config, resource and resource1_resize files of a GPU, and of the port above it and its peer. */
#include <assert.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "harness.h"

#define BUS "root/sys/bus/pci/devices/"
#define ROOT_PORT "../../../devices/pci0000:00/0000:00:01.0"
#define PORT ROOT_PORT "/0000:3a:00.0"

static void make_bus(void)
{
    static const char *const DEVICES[] = {ROOT_PORT, PORT, PORT "/0000:3b:00.0", PORT "/0000:3c:00.0"};
    FOR_EACH (device, DEVICES) {
        AUTO_FREE char *file = text_format(BUS "%s/class", *device);
        AUTO_FREE char *link = text_format(BUS "%s", basename(*device));
        put_file(file, span_of(device < DEVICES + 2 ? "0x060400\n" : "0x030200\n"));
        bool is_linked = symlink(*device, link) == 0;
        assert(is_linked);
    }
}

void fuzz(struct span input)
{
    if (!file_exists(BUS))
        make_bus();
    struct span config = next_piece(&input);
    put_file(BUS "0000:3a:00.0/config", config);
    put_file(BUS "0000:3b:00.0/config", config);
    put_file(BUS "0000:3b:00.0/resource", next_piece(&input));
    put_file(BUS "0000:3b:00.0/resource1_resize", next_piece(&input));
    run_doctor((struct checkup){.root = "root", .only = "gpu.lost,pcie.aer,pcie.acs,pcie.aspm,firmware"});
}
