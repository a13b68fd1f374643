/* Cards that the PCI bus has and no driver or tool lists. */
#pragma once

#include "sources/pci/pci.h"

/*
 * Adds them to `unlisted`. A listed device without an address on the bus stands in for one of its vendor's cards. If
 * that leaves it open which card is missing, the one that is added has no address.
 */
void find_unlisted_cards(const char *root, const struct pci_gpus *bus, const struct snapshot *listed,
                         struct snapshot *unlisted);

size_t count_on_bus(const struct pci_gpus *bus, const char *vendor);
bool is_passed_through(const struct pci_gpu *card);
bool lists_card(const struct snapshot *listed, const struct pci_gpu *card);

/* Adds the cards of a kernel driver to an empty snapshot, if there are any and none is awake. */
bool add_if_all_asleep(const char *root, const struct pci_gpus *bus, const char *driver, struct snapshot *cards);
