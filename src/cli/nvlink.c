/* nvlink. */
#include "base/text.h"
#include "cli/changes.h"
#include "format/links.h"
#include "format/listing.h"

/* Up to THROUGHPUT, each option has the number of its view. */
enum {
    THROUGHPUT = VIEW_DATA_TRAFFIC,
    RESET,
    ID,
    LINK,
    DRY_RUN,
    ERROR_ON_WARNING,
    OPTION_COUNT
};

static const struct option OPTIONS[OPTION_COUNT] = {
    [VIEW_STATUS] = {"-s|--status", NULL, "Each link's speed, or that it is down"},
    [VIEW_CAPABILITIES] = {"-c|--capabilities", NULL, "What each link supports"},
    [VIEW_ERRORS] = {"-e|--errorcounters", NULL, "Each link's error counts"},
    [VIEW_REMOTE_ADDRESS] = {"-p|--pcibusid", NULL, "The PCI address at each link's other end"},
    [VIEW_REMOTE_LINK] = {"-R|--remotelinkinfo", NULL, "The same, with the link's number there"},
    [THROUGHPUT] = {"-gt|--getthroughput", "d|r", "Traffic so far: d payload, r raw"},
    [RESET] = {"-re|--reseterrorcounters", NULL, "Clear the error counts"},
    [ID] = {ID_OPTION},
    [LINK] = {"-l|--link", "N", "Only this link"},
    [DRY_RUN] = {DRY_RUN_OPTION},
    [ERROR_ON_WARNING] = {WARNING_OPTION},
};

static const char FOREIGN[] =
    "-ec|--crcerrorcounters|-sc|--setcontrol|-gc|--getcontrol|-g|--getcounters|-r|--resetcounters|"
    "-sLowPwrThres|--setLowPowerThreshold|-gLowPwrInfo|--getLowPowerInfo|-sBwMode|--setBandwidthMode|"
    "-gBwMode|--getBandwidthMode|-cBridge|--checkBridge|-sLWidth|--setLinkWidth|-gLWidth|--getLinkWidth|-info|--info";

struct plan {
    enum link_view view;
    int link;
};

static bool make_plan(const char **values, struct plan *plan, struct error *error)
{
    int actions = 0;
    for (int option = VIEW_STATUS; option <= RESET; option++) {
        actions += values[option] != NULL;
        plan->view = values[option] && option != RESET ? (enum link_view)option : plan->view;
    }
    if (actions > 1)
        return fail(error, EXIT_USAGE, "nvlink takes one of -s, -c, -e, -p, -R, -gt and -re at a time");
    if (values[THROUGHPUT] && !text_is_one_of(values[THROUGHPUT], "d|r"))
        return fail(error, EXIT_USAGE, "-gt takes d or r, not \"%.100s\"", values[THROUGHPUT]);
    if (values[THROUGHPUT] && text_is_one_of(values[THROUGHPUT], "r"))
        plan->view = VIEW_RAW_TRAFFIC;

    unsigned link = 0;
    if (values[LINK] && !text_to_unsigned(values[LINK], INT_MAX, &link))
        return fail(error, EXIT_USAGE, "-l takes a link's number, not \"%.100s\"", values[LINK]);
    plan->link = values[LINK] ? (int)link : ALL_LINKS;
    return true;
}

static bool check_link(struct session *session, int link)
{
    FOR_EACH_DEVICE (device, session->snapshot) {
        double count = record_number(&device->record, F_LINK_COUNT);
        if (count > 0 && link >= count) {
            warn("GPU %u has links 0 to %.0f, and no link %d", device->index, count - 1, link);
            return false;
        }
    }
    return true;
}

static void warn_if_no_links(const struct session *session)
{
    FOR_EACH_DEVICE (device, session->snapshot) {
        const struct list *links = record_list(&device->record, KIND_LINK);
        if (links->count || links->status != STATUS_OK)
            return;
    }
    warn("no chosen GPU has NVLink");
}

static void write_links(struct session *session, void *state)
{
    const struct plan *plan = state;
    links_write(session->out, plan->view, plan->link, session->snapshot);
    warn_if_no_links(session);
}

static void write_reset(FILE *out, const struct change *change, bool is_first_of_gpu)
{
    if (is_first_of_gpu)
        listing_write_gpu(out, change->device);
    fprintf(out, "\t Link %u: error counters reset\n", change->setting.values[0]);
}

/* Links that are down have no counts. */
static void plan_resets(struct session *session, const struct device *device, int link, struct changes *changes)
{
    const struct list *links = record_list(&device->record, KIND_LINK);
    enum status unknown = links->status;
    FOR_EACH_ROW (row, links) {
        if (!link_is_chosen(row, &link) || !(record_flag(row, L_ACTIVE) || link_state_is_unknown(row)))
            continue;
        unsigned number = (unsigned)record_number(row, L_NUMBER);
        struct change *change = changes_add(changes, device, (struct setting){RESET_LINK_ERRORS, {number}});
        text_append(change->action, sizeof change->action, "", "reset the error counts of link %u", number);
        change->is_impossible = link_state_is_unknown(row);
        unknown = change->is_impossible ? record_status(row, L_ACTIVE) : unknown;
    }
    if (unknown != STATUS_OK)
        changes_leave_out(session, device, "the state of its links", unknown);
}

static int reset_errors(struct session *session, int link)
{
    struct request request = {0};
    request_add_list(&request, FIELD_LIST(F_NAME, F_UUID, F_BUS_ID, L_NUMBER, L_ACTIVE));
    collector_read(session->collector, &request);
    session_report_faults(session);
    warn_if_no_links(session);

    const char *const *values = session->invocation->values;
    struct changes changes = {
        .is_dry_run = values[DRY_RUN], .fails_on_warning = values[ERROR_ON_WARNING], .write_done = write_reset};
    FOR_EACH_DEVICE (device, session->snapshot)
        if (!device_is_faulty(device))
            plan_resets(session, device, link, &changes);
    int status = changes_run(session, &changes);
    free(changes.items);
    return status;
}

static int run(struct invocation *invocation)
{
    const char **values = invocation->values;
    struct plan plan = {VIEW_STATUS};
    struct error error;
    if (!make_plan(values, &plan, &error))
        return report(&error);

    SESSION(session);
    if (!(values[RESET] ? changes_open(&session, invocation, values[ID], NULL)
                        : session_open(&session, invocation, values[ID], NULL, NEEDS_A_GPU)))
        return session.status;
    struct view view = {
        .write = write_links, .state = &plan, .filter = {link_is_chosen, &plan.link}, .hides_failures = true};
    if (plan.link != ALL_LINKS) {
        request_add(&view.request, F_LINK_COUNT);
        collector_read(session.collector, &view.request);
        if (!check_link(&session, plan.link))
            return EXIT_USAGE;
    }
    if (values[RESET])
        return reset_errors(&session, plan.link);
    links_request(plan.view, &view.request);
    return session_show(&session, &view, (struct schedule){0});
}

const struct command NVLINK_COMMAND = {
    "nvlink",
    "Show NVLinks, or clear their error counts",
    {OPTIONS, OPTION_COUNT, FOREIGN},
    run,
    .examples = "anysmi nvlink -s\n"
                "anysmi nvlink -e -i 0",
};
