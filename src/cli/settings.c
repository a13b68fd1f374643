/* The options that change GPUs. A value is checked against every chosen GPU before any is changed. */
#include "base/memory.h"
#include "base/text.h"
#include "cli/changes.h"
#include "cli/setting_rules.h"
#include "format/cell.h"

static void read_state(struct session *session, const struct rule *rule)
{
    struct request request = {0};
    request_add_list(&request, FIELD_LIST(F_BUS_ID, F_PERSISTENCE, rule->current[0], rule->current[1]));
    if (rule->limits)
        request_add_list(&request, rule->limits);
    collector_read(session->collector, &request);
    session_report_faults(session);
}

/* A GPU whose limits cannot be read cannot be checked, and so is left as it is. */
static bool can_be_checked(struct session *session, const struct rule *rule, const struct device *device)
{
    if (device_is_faulty(device) || !rule->limits)
        return !device_is_faulty(device);
    enum kind kind = field_kind(rule->limits[0]);
    enum status status =
        kind == KIND_GPU ? record_status(&device->record, rule->limits[0]) : record_list(&device->record, kind)->status;
    if (!STATUS_WORDS[status].is_failure)
        return true;
    struct fault fault = fault_from_status(
        status, cell_printf("not changed, since its limits cannot be read: %s", STATUS_WORDS[status].phrase).text);
    session_fail(session, report_for_gpu(device, &fault.error));
    return false;
}

static struct change *add_change(struct changes *changes, const struct wish *wish, const struct device *device)
{
    const struct rule *rule = wish->rule;
    const struct record *gpu = &device->record;
    struct change *change = changes_add(changes, device, wish->setting);
    text_append(change->action, sizeof change->action, "", "%s%s%s", rule->action, *wish->value ? " " : "",
                wish->value);
    FOR_EACH (field, rule->current)
        if (*field && record_has(gpu, *field))
            text_append(change->before, sizeof change->before, ", ", "%s",
                        cell_with_unit(FIELDS[*field].type, record_get(gpu, *field)).text);
    change->is_needless = rule->skips_if_same && text_equal(change->before, wish->value);

    bool is_forgetful = rule->lasts_while_loaded && record_has(gpu, F_PERSISTENCE) && !record_flag(gpu, F_PERSISTENCE);
    change->remark = is_forgetful ? "it may not last without persistence mode (-pm 1)" : rule->remark;
    return change;
}

static bool plan_changes(struct session *session, const struct wish *wish, struct changes *changes)
{
    bool suits_all = true;
    FOR_EACH_DEVICE (device, session->snapshot) {
        struct error error;
        if (!can_be_checked(session, wish->rule, device)) {
            add_change(changes, wish, device)->is_impossible = true;
        } else if (!wish->rule->check || wish->rule->check(wish, &device->record, &error)) {
            add_change(changes, wish, device);
        } else if (suits_all) {
            advise(&error, "no GPU was changed");
            report_for_gpu(device, &error);
            suits_all = false;
        }
    }
    return suits_all;
}

static int run(struct invocation *invocation)
{
    const char **values = invocation->values;
    struct wish wish = {0};
    struct error error;
    if (!parse_wish(values, &wish, &error))
        return report(&error);

    SESSION(session);
    if (!changes_open(&session, invocation, values[ID], values[FILENAME]))
        return session.status;
    read_state(&session, wish.rule);
    struct changes changes = {.is_dry_run = values[DRY_RUN], .fails_on_warning = values[ERROR_ON_WARNING]};
    int status = plan_changes(&session, &wish, &changes) ? changes_run(&session, &changes) : EXIT_USAGE;
    free(changes.items);
    return status;
}

const struct command SETTINGS_COMMAND = {
    NULL, "Settings (one at a time; most need root)", {SETTING_OPTIONS, OPTION_COUNT, FOREIGN_OPTIONS}, run};
