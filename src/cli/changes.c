#include "cli/changes.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/document.h"
#include "format/cell.h"
#include "format/findings.h"

enum result {
    CHANGED,
    UNCHANGED,
    PLANNED,
    PENDING,
    UNSUPPORTED,
    FAILED,
    SKIPPED
};

static const char *const RESULT_KEYS[] = {"changed",       "unchanged", "planned", "pending",
                                          "not_supported", "failed",    "skipped"};

bool changes_open(struct session *session, struct invocation *invocation, const char *ids, const char *path)
{
    invocation->machine.will_change = true;
    if (!invocation->machine.from)
        return session_open(session, invocation, ids, path, NEEDS_A_GPU);
    warn("a saved machine cannot be changed; leave out --from");
    session->status = EXIT_USAGE;
    return false;
}

struct change *changes_add(struct changes *changes, const struct device *device, struct setting setting)
{
    changes->items = reserve(changes->items, &changes->capacity, changes->count + 1, sizeof *changes->items);
    changes->items[changes->count] = (struct change){device, setting};
    return &changes->items[changes->count++];
}

void changes_leave_out(struct session *session, const struct device *device, const char *what, enum status status)
{
    struct cell message = cell_printf("not changed, since %s cannot be read: %s", what, STATUS_WORDS[status].phrase);
    struct fault fault = fault_from_status(status, message.text);
    session_fail(session, report_for_gpu(device, &fault.error));
}

static enum result report_failure(struct session *session, const struct changes *changes, const struct change *change,
                                  const struct fault *fault)
{
    const char *failed = changes->is_dry_run ? "would fail" : "failed";
    bool is_warning = fault->error.code == EXIT_UNSUPPORTED || fault->error.code == EXIT_NO_FUNCTION;
    struct error error;
    fail(&error, fault->error.code, "%s to %s: %s", fault->is_pending ? "asked" : failed, change->action,
         fault->error.message);
    advise(&error, "%s", fault->status == STATUS_NO_PERMISSION ? "run it as root" : fault->error.remedy);
    report_for_gpu(change->device, &error);
    if (!is_warning || changes->fails_on_warning)
        session_fail(session, (int)error.code);
    if (fault->is_pending)
        return PENDING;
    return is_warning ? UNSUPPORTED : FAILED;
}

static void write_line(FILE *out, const struct change *change, enum result result)
{
    static const char *const VERBS[] = {[CHANGED] = "", [UNCHANGED] = "no need to ", [PLANNED] = "would "};
    fprintf(out, "GPU %u (%s): %s%s", change->device->index, cell_of(&change->device->record, F_BUS_ID).text,
            VERBS[result], change->action);
    if (*change->before)
        fprintf(out, " (%s %s)", result == CHANGED ? "was" : "it is", change->before);
    fprintf(out, "%s%s\n", change->remark && result != UNCHANGED ? "; " : "",
            change->remark && result != UNCHANGED ? change->remark : "");
}

static json_t *json_of_change(const struct change *change, enum result result)
{
    return json_pack("{s:i, s:o, s:s, s:s?, s:s}", "index", (int)change->device->index, "bus_id",
                     json_of_address(change->device), "action", change->action, "before",
                     *change->before ? change->before : NULL, "result", RESULT_KEYS[result]);
}

static enum result make(struct session *session, const struct changes *changes, const struct change *change,
                        bool *is_denied)
{
    if (change->is_impossible)
        return SKIPPED;
    if (change->is_needless)
        return UNCHANGED;
    if (changes->is_dry_run && (change->seems_unsupported || !collector_can_change(session->collector, change->device)))
        return report_failure(session, changes, change,
                              &(struct fault){STATUS_UNSUPPORTED, {EXIT_UNSUPPORTED, "Not Supported"}});
    if (changes->is_dry_run || *is_denied)
        return changes->is_dry_run ? PLANNED : SKIPPED;
    struct fault fault = collector_apply(session->collector, change->device, change->setting);
    *is_denied = fault.status == STATUS_NO_PERMISSION;
    return fault.error.code ? report_failure(session, changes, change, &fault) : CHANGED;
}

int changes_run(struct session *session, const struct changes *changes)
{
    bool is_text = !session->invocation->wants_json;
    bool is_denied = false;
    const struct device *last_written = NULL;
    AUTO_JSON json_t *results = json_array();
    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];
        enum result result = make(session, changes, change, &is_denied);
        json_array_append_new(results, json_of_change(change, result));
        if (!is_text || result > PLANNED)
            continue;
        if (result == CHANGED && changes->write_done)
            changes->write_done(session->out, change, change->device != last_written);
        else
            write_line(session->out, change, result);
        last_written = change->device;
        fflush(session->out);
    }

    if (!is_text) {
        json_write(session->out, document_of("changes", json_incref(results)), false);
    } else if (!session->status && !changes->is_dry_run && !changes->write_done) {
        fputs("All done.\n", session->out);
    }
    session_flush(session);
    return session->status;
}
