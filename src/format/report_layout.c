#include "format/report_layout.h"

#include "base/memory.h"
#include "base/text.h"
#include "model/architecture.h"

const char *const SECTION_NAMES[SECTION_COUNT] = {
    [SECTION_MEMORY] = "MEMORY",
    [SECTION_UTILIZATION] = "UTILIZATION",
    [SECTION_ECC] = "ECC",
    [SECTION_TEMPERATURE] = "TEMPERATURE",
    [SECTION_POWER] = "POWER",
    [SECTION_CLOCK] = "CLOCK",
    [SECTION_COMPUTE] = "COMPUTE",
    [SECTION_PIDS] = "PIDS",
    [SECTION_PERFORMANCE] = "PERFORMANCE",
    [SECTION_SUPPORTED_CLOCKS] = "SUPPORTED_CLOCKS",
    [SECTION_PAGE_RETIREMENT] = "PAGE_RETIREMENT",
    [SECTION_ACCOUNTING] = "ACCOUNTING",
    [SECTION_ENCODER_STATS] = "ENCODER_STATS",
    [SECTION_SUPPORTED_GPU_TARGET_TEMP] = "SUPPORTED_GPU_TARGET_TEMP",
    [SECTION_VOLTAGE] = "VOLTAGE",
    [SECTION_FBC_STATS] = "FBC_STATS",
    [SECTION_ROW_REMAPPER] = "ROW_REMAPPER",
    [SECTION_RESET_STATUS] = "RESET_STATUS",
    [SECTION_GSP_FIRMWARE_VERSION] = "GSP_FIRMWARE_VERSION",
    [SECTION_POWER_SMOOTHING] = "POWER_SMOOTHING",
    [SECTION_POWER_PROFILES] = "POWER_PROFILES",
};

static bool add_section(const char *name, unsigned *sections, struct error *error)
{
    struct suggestion suggestion = {name};
    char all[sizeof error->remedy] = "";
    for (enum section section = SECTION_MEMORY; section < SECTION_COUNT; section++) {
        if (text_is_one_of(name, SECTION_NAMES[section])) {
            *sections |= 1U << section;
            return true;
        }
        suggestion_offer(&suggestion, SECTION_NAMES[section]);
        text_append(all, sizeof all, ", ", "%s", SECTION_NAMES[section]);
    }
    fail(error, EXIT_USAGE, "-d has no section \"%.100s\"", name);
    return *suggestion.best ? advise(error, "did you mean %s?", suggestion.best) : advise(error, "it takes %s", all);
}

bool report_parse_sections(const char *names, unsigned *sections, struct error *error)
{
    AUTO_FREE char *copy = text_copy(names);
    char *rest = copy;
    for (const char *name; (name = text_next(&rest, ","));)
        if (!add_section(name, sections, error))
            return false;
    return true;
}

bool layout_has_section(const struct report *report, const struct node *node)
{
    if (report->is_xml && !node->tag)
        return false;
    if (report->sections)
        return report->sections >> node->section & 1;
    return report->is_xml || !node->is_on_request;
}

/* Reports from before driver 510 do not name the architecture; there, the values that they have tell. */
static bool counts_ecc_by_unit(const struct record *gpu)
{
    enum architecture architecture = architecture_of(gpu);
    return architecture ? architecture < ARCHITECTURE_TURING : record_status(gpu, F_CORRECTED_L2) != STATUS_UNREAD;
}

static bool has_sram_details(const struct record *gpu)
{
    return record_has(gpu, F_SRAM_PARITY) ||
           (architecture_of(gpu) >= ARCHITECTURE_AMPERE && !record_has(gpu, F_UNCORRECTED_SRAM));
}

bool layout_has_variant(const struct record *gpu, enum variant variant)
{
    switch (variant) {
    case ALWAYS:
    case NEVER:
        break;
    case ECC_BY_UNIT:
    case ECC_BY_MEMORY:
        return counts_ecc_by_unit(gpu) == (variant == ECC_BY_UNIT);
    case SRAM_AS_SUM:
    case SRAM_IN_DETAIL:
        return !counts_ecc_by_unit(gpu) && has_sram_details(gpu) == (variant == SRAM_IN_DETAIL);
    case LIMITS_ABSOLUTE:
    case LIMITS_AS_MARGINS:
        return (architecture_of(gpu) >= ARCHITECTURE_ADA) == (variant == LIMITS_AS_MARGINS);
    }
    return variant == ALWAYS;
}

static void request_node(const struct report *report, const struct node *node, const struct record *gpu,
                         struct request *request)
{
    /* Only the answers tell which of the SRAM layouts applies, so both are asked for. */
    bool depends_on_answers = node->variant == SRAM_AS_SUM || node->variant == SRAM_IN_DETAIL;
    if (!layout_has_variant(gpu, depends_on_answers ? ECC_BY_MEMORY : node->variant))
        return;
    if (report->is_xml ? node->tag : node->label)
        request_add(request, node->field);
    if (node->cause && report->is_xml)
        request_add(request, R_CAUSE);
    if (node->children)
        FOR_EACH_NODE (child, node->children)
            request_node(report, child, gpu, request);
}

void report_request(const struct report *report, const struct snapshot *snapshot, struct request *request)
{
    request_add_list(request,
                     FIELD_LIST(H_DRIVER_VERSION, H_CUDA_VERSION, report->is_of_units ? H_UNIT_COUNT : F_BUS_ID));
    FOR_EACH_DEVICE (device, snapshot)
        FOR_EACH_NODE (node, GPU_NODES)
            if (!report->is_of_units && layout_has_section(report, node))
                request_node(report, node, &device->record, request);
}
