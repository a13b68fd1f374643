#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "doctor/checks.h"
#include "sources/pci/config.h"
#include "sources/pci/pci.h"

/* One link on the way to a GPU, in generations or in lanes. 0 is not known. */
struct hop {
    const char *address; /* of its lower end */
    bool is_cards;       /* the one that the card plugs into */
    unsigned now, of_lower, of_upper;
};

struct hops {
    struct hop items[MOST_HOPS];
    size_t count;
};

#define FOR_EACH_HOP(each, hops)                                                                                       \
    for (const struct hop *each = (hops)->items; (each) < (hops)->items + (hops)->count; (each)++)

static unsigned lesser_known(unsigned a, unsigned b)
{
    return a && b ? MIN(a, b) : MAX(a, b);
}

/* From the card up. A switch on the card itself hides the real link. */
static struct hops hops_of(const struct visit *visit, bool in_lanes)
{
    const char *root = visit->exam->root;
    const struct pci_route *route = visit->route;
    struct hops hops = {{{record_text(visit->gpu, F_BUS_ID), true}}, 1};
    if (!root || !*hops.items->address)
        return hops;
    AUTO_FREE char *folder = text_format(PCI_DEVICES "/%s", root, hops.items->address);
    int place = (int)route->count - (pci_has_own_switch(folder) && route->count >= 3 ? 3 : 1);
    hops.count = 0;
    do {
        const char *lower = place >= 0 ? route->hops[place].text : record_text(visit->gpu, F_BUS_ID);
        bool has_upper = place > 0 && !pci_is_emulated_port(root, route->hops[place - 1].text);
        struct pcie_link link = pcie_link_read(root, lower);
        struct pcie_link upper = has_upper ? pcie_link_read(root, route->hops[place - 1].text) : (struct pcie_link){0};
        hops.items[hops.count] =
            in_lanes ? (struct hop){lower, !hops.count, link.width, link.most_width, upper.most_width}
                     : (struct hop){lower, !hops.count, link.generation, link.most_generation, upper.most_generation};
        hops.count++;
    } while ((place -= 2) >= 0 && !visit->exam->is_virtual);
    return hops;
}

static bool is_in_guest(const struct visit *visit)
{
    return visit->exam->is_virtual || text_is_one_of(record_text(visit->gpu, F_VIRTUALIZATION), "Pass-Through|VGPU");
}

static bool is_busy(const struct visit *visit)
{
    const double busy_percent = 50;
    const unsigned idle_state = 5;
    const char *state = record_text(visit->gpu, F_PSTATE);
    return visit->exam->options.is_loaded || (record_number(visit->gpu, F_UTIL_GPU) >= busy_percent &&
                                              (!*state || strtoul(state + 1, NULL, 10) < idle_state));
}

static bool has_better_sibling(const struct visit *visit, enum field_id id, unsigned own)
{
    FOR_EACH_SIBLING (sibling, visit)
        if (record_number(&sibling->record, id) > own)
            return true;
    return false;
}

/* A guest may be given less on purpose, but then all its GPUs are. */
static enum level level_of_shortfall(const struct visit *visit, enum field_id id, unsigned now)
{
    return is_in_guest(visit) && !has_better_sibling(visit, id, now) ? LEVEL_INFO : LEVEL_WARN;
}

/* A card that is part of the processor has no link. */
static bool has_link(const struct visit *visit, const struct hop *card, enum field_id id)
{
    if (is_intel_integrated(visit->gpu) ||
        (!card->now && !record_has(visit->gpu, F_BUS_ID) && is_answering(visit->device)))
        return false;
    if (!card->now || !card->of_lower)
        say(visit, LEVEL_UNKNOWN, NULL, "the state of its PCIe link cannot be read%s",
            record_status(visit->gpu, id) == STATUS_ASLEEP ? " while it sleeps" : "");
    return card->now && card->of_lower;
}

static bool is_readable(const struct visit *visit, const struct hop *hop)
{
    if (!hop->now)
        say(visit, LEVEL_UNKNOWN, NULL, "the state of the link to the switch at %s cannot be read", hop->address);
    return hop->now;
}

void check_width(const struct visit *visit)
{
    const struct record *gpu = visit->gpu;
    struct hops hops = hops_of(visit, true);
    struct hop *card = hops.items;
    unsigned of_both = (unsigned)record_number(gpu, F_PCIE_WIDTH_MAX);
    bool saves_power = is_made_by(gpu, VENDOR_AMD) && !is_busy(visit) &&
                       record_number(gpu, F_PCIE_GEN) < record_number(gpu, F_PCIE_GEN_MAX);
    card->now = lesser_known(card->now, (unsigned)record_number(gpu, F_PCIE_WIDTH));
    card->of_lower = MAX(card->of_lower, of_both);
    card->of_upper = card->of_upper ? card->of_upper : of_both;
    if (!has_link(visit, card, F_PCIE_WIDTH))
        return;
    FOR_EACH_HOP (hop, &hops) {
        unsigned possible = lesser_known(hop->of_lower, hop->of_upper);
        if (!is_readable(visit, hop))
            continue;
        if (hop->now < possible && !hop->is_cards)
            say(visit, LEVEL_WARN, "reseat the switch's board or cable",
                "the link to the switch at %s has %u of its %u lanes", hop->address, hop->now, possible);
        else if (hop->now < possible)
            say(visit, saves_power ? LEVEL_INFO : level_of_shortfall(visit, F_PCIE_WIDTH, hop->now),
                REMEDY_RESEAT "; check the slot's \"Bifurcation\" in the BIOS",
                "its PCIe link has %u of its %u lanes%s", hop->now, possible,
                saves_power ? ", perhaps to save power while idle" : "");
        else if (hop->is_cards && possible < hop->of_lower)
            say(visit, LEVEL_INFO, "a wider slot would speed up copies", "it has %u lanes, and its slot %u",
                hop->of_lower, possible);
    }
    pass(visit, "x%u, as wide as every link on its way can be", card->now);
}

/* The driver's figures go first, since it took them together with the load. */
void check_speed(const struct visit *visit)
{
    const struct record *gpu = visit->gpu;
    const char *remedy = "set the slot's \"PCIe Link Speed\" to Auto in the BIOS and update it; " REMEDY_RESEAT;
    struct hops hops = hops_of(visit, false);
    struct hop *card = hops.items;
    unsigned of_both = (unsigned)record_number(gpu, F_PCIE_GEN_MAX);
    card->now = record_has(gpu, F_PCIE_GEN) ? (unsigned)record_number(gpu, F_PCIE_GEN) : card->now;
    card->of_lower = MAX(MAX(card->of_lower, of_both), (unsigned)record_number(gpu, F_PCIE_GEN_GPU_MAX));
    card->of_upper = card->of_upper ? card->of_upper : of_both;
    if (!has_link(visit, card, F_PCIE_GEN))
        return;
    FOR_EACH_HOP (hop, &hops) {
        unsigned possible = lesser_known(hop->of_lower, hop->of_upper);
        if (!is_readable(visit, hop))
            continue;
        if (hop->now < possible && !hop->is_cards)
            say(visit, LEVEL_WARN, remedy, "the link to the switch at %s runs at Gen%u, and could at Gen%u",
                hop->address, hop->now, possible);
        else if (hop->now < possible && is_busy(visit))
            say(visit, level_of_shortfall(visit, F_PCIE_GEN, hop->now), remedy,
                "its PCIe link runs at Gen%u under load, and could at Gen%u", hop->now, possible);
        else if (hop->now < possible)
            say(visit, LEVEL_INFO, NULL, "its PCIe link idles at Gen%u of %u; `anysmi accept` judges it under load",
                hop->now, possible);
        if (hop->is_cards && possible < hop->of_lower)
            say(visit, possible < 3 && has_better_sibling(visit, F_PCIE_GEN_MAX, possible) ? LEVEL_WARN : LEVEL_INFO,
                "if the slot can do more, set its \"PCIe Link Speed\" to Auto in the BIOS",
                "it is a Gen%u card in a Gen%u slot", hop->of_lower, possible);
    }
    pass(visit, "Gen%u, as fast as every link on its way can be", card->now);
}

/* The bits of L0s and L1, or -1. A kernel that controls ASPM shows it to all users. */
static int aspm_of(const char *root, const char *address)
{
    const int link_control = 0x10;
    AUTO_CLOSE int config = pci_config_open(root, address);
    int offset = pci_capability_find(config, CAPABILITY_EXPRESS);
    uint32_t word;
    char state[8];
    if (offset > 0 && pci_config_read(config, offset + link_control, &word))
        return (int)(word & 3);
    return file_read(state, sizeof state, PCI_DEVICES "/%s/link/l1_aspm", root, address) > 0 ? 2 * (*state == '1') : -1;
}

void check_aspm(const struct visit *visit)
{
    static const char *const STATES[] = {NULL, "L0s", "L1", "L0s and L1"};
    if (is_intel_integrated(visit->gpu) || !needs_root(visit))
        return;
    struct hops hops = hops_of(visit, true);
    FOR_EACH_HOP (hop, &hops) {
        int state = aspm_of(visit->exam->root, hop->address);
        if (state > 0)
            say(visit, LEVEL_INFO, "if PCIe errors show, turn \"PCIe ASPM\" off in the BIOS", "ASPM %s lets %s sleep",
                STATES[state], hop->is_cards ? "its link" : "a link on its way");
        else if (hop->is_cards && (state < 0 || is_in_guest(visit)))
            say_config_is_hidden(visit);
    }
    pass(visit, "ASPM is off on its way");
}
