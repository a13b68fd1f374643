/* GPUs as the PCI bus shows them. The kernel answers these files from memory, so a sick GPU cannot block them. */
#pragma once

#include "model/bus_id.h"
#include "model/snapshot.h"

enum {
    PCI_VENDOR_NVIDIA = 0x10DE
};

struct pci_gpu {
    struct bus_id_text address;
    char driver[32]; /* empty if none is bound */
};

struct pci_gpus {
    struct pci_gpu items[MAX_DEVICES];
    size_t count;
};

/* Finds one vendor's display and 3D controllers, in address order. */
void pci_find_gpus(const char *root, unsigned vendor, struct pci_gpus *found);

struct value pci_numa_node(const char *root, const char *address);
