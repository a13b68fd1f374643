#include "sources/pci/pci.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/text.h"

#define DEVICES "%s/sys/bus/pci/devices"

enum {
    CLASS_DISPLAY = 0x03
};

static unsigned long read_hex(const char *root, const char *address, const char *attribute)
{
    char text[32];
    file_read(text, sizeof text, DEVICES "/%s/%s", root, address, attribute);
    return strtoul(text, NULL, 16);
}

static int compare_addresses(const void *a, const void *b)
{
    return strcmp(((const struct pci_gpu *)a)->address.text, ((const struct pci_gpu *)b)->address.text);
}

void pci_find_gpus(const char *root, unsigned vendor, struct pci_gpus *found)
{
    found->count = 0;
    AUTO_CLOSEDIR DIR *devices = directory_open(DEVICES, root);
    for (const char *name; found->count < MAX_DEVICES && (name = directory_next(devices));) {
        struct bus_id address;
        if (!bus_id_parse(name, &address) || read_hex(root, name, "vendor") != vendor ||
            read_hex(root, name, "class") >> 16 != CLASS_DISPLAY)
            continue;
        char driver[PATH_MAX];
        file_read_link(driver, sizeof driver, DEVICES "/%s/driver", root, name);
        struct pci_gpu *gpu = &found->items[found->count++];
        gpu->address = bus_id_kernel_form(address);
        snprintf(gpu->driver, sizeof gpu->driver, "%s", basename(driver));
    }
    qsort(found->items, found->count, sizeof found->items[0], compare_addresses);
}

struct value pci_numa_node(const char *root, const char *address)
{
    char text[32];
    unsigned node;
    file_read(text, sizeof text, DEVICES "/%s/numa_node", root, address);
    return text_to_unsigned(text_trim(text), INT_MAX, &node) ? value_number(node) : value_missing(STATUS_UNSUPPORTED);
}
