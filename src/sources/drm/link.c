/* The PCIe link between a card and its slot. */
#include "base/memory.h"
#include "base/text.h"
#include "sources/drm/readers.h"

static const double GIGATRANSFERS[] = {2.5, 5, 8, 16, 32, 64, 128};

static struct value read_generation(const struct card *card, const char *port, const char *file)
{
    char text[32];
    enum status status = card_read(card, port, file, text, sizeof text);
    FOR_EACH (speed, GIGATRANSFERS)
        if (strtod(text, NULL) == *speed)
            return value_number((double)(speed - GIGATRANSFERS + 1));
    return value_missing(status == STATUS_OK ? STATUS_UNSUPPORTED : status);
}

/* A chip on the processor has 0 or 255, and a card that has fallen off the bus 63. */
static struct value read_width(const struct card *card, const char *port, const char *file)
{
    struct value width = card_number(card, port, file, 1);
    if (width.status == STATUS_OK && width.number == 63)
        return value_missing(STATUS_LOST);
    return width.status == STATUS_OK && (width.number < 1 || width.number > 32) ? value_missing(STATUS_UNSUPPORTED)
                                                                                : width;
}

bool link_is_down(const struct card *card)
{
    return read_width(card, card->folder, "current_link_width").status == STATUS_LOST;
}

static bool is_own_bridge(const struct card *card, const char *bridge)
{
    enum {
        AMD_PROCESSORS = 0x1022,
        VEGA_10_UPSTREAM = 0x1470,
        VEGA_10_DOWNSTREAM = 0x1471
    };
    unsigned maker = pci_read_hex(bridge, "vendor");
    unsigned device = pci_read_hex(bridge, "device");
    return maker == card->pci->vendor->pci_id ||
           (maker == AMD_PROCESSORS && (device == VEGA_10_UPSTREAM || device == VEGA_10_DOWNSTREAM));
}

/* Most cards sit behind a switch of their own, and report a link to it that never changes. The real one is above. */
static char *find_outer_port(const struct card *card)
{
    AUTO_FREE char *inner = text_format("%s/..", card->folder);
    AUTO_FREE char *outer = text_format("%s/../..", card->folder);
    return text_copy(is_own_bridge(card, inner) && is_own_bridge(card, outer) ? outer : card->folder);
}

static struct value narrower(struct value own, struct value slot)
{
    return own.status == STATUS_OK && slot.status == STATUS_OK && slot.number < own.number ? slot : own;
}

void read_link(struct card *card)
{
    if (!request_has_range(&card->pending, F_PCIE_GEN, F_PCIE_WIDTH_MAX))
        return;
    AUTO_FREE char *port = find_outer_port(card);
    if (request_has_any(&card->pending, FIELD_LIST(F_PCIE_GEN, F_PCIE_GEN_GPU, F_PCIE_WIDTH))) {
        struct value now = read_generation(card, port, "current_link_speed");
        card_offer(card, F_PCIE_GEN, now);
        card_offer(card, F_PCIE_GEN_GPU, now);
        card_offer(card, F_PCIE_WIDTH, read_width(card, port, "current_link_width"));
    }
    if (request_has_any(&card->pending,
                        FIELD_LIST(F_PCIE_GEN_MAX, F_PCIE_GEN_GPU_MAX, F_PCIE_GEN_HOST_MAX, F_PCIE_WIDTH_MAX))) {
        struct value own = read_generation(card, port, "max_link_speed");
        struct value slot = read_generation(card, port, "../max_link_speed");
        card_offer(card, F_PCIE_GEN_GPU_MAX, own);
        card_offer(card, F_PCIE_GEN_HOST_MAX, slot);
        card_offer(card, F_PCIE_GEN_MAX, narrower(own, slot));
        card_offer(card, F_PCIE_WIDTH_MAX,
                   narrower(read_width(card, port, "max_link_width"), read_width(card, port, "../max_link_width")));
    }
}
