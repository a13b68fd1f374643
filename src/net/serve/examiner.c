#include "base/clock.h"
#include "base/text.h"
#include "doctor/doctor.h"
#include "format/findings.h"
#include "net/serve/metrics.h"
#include "net/serve/reporter.h"

static struct bulletin write_up(const struct snapshot *machine, const struct findings *findings)
{
    struct value time = machine ? value_number(clock_wall()) : value_missing(STATUS_UNREAD);
    json_t *document = json_of_findings(findings);
    json_object_set_new(document, "time", json_of_value(TYPE_TIMESTAMP, time));
    struct galley galley;
    galley_open(&galley);
    write_health_metrics(galley.out, machine, findings, time.number);
    return galley_finish(&galley, document, findings_worst(findings, NULL) == LEVEL_FAIL);
}

struct bulletin bulletin_without_diagnosis(void)
{
    return write_up(NULL, &(struct findings){0});
}

static void hide_processes(struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++) {
        struct finding *finding = &findings->items[i];
        if (finding->level == LEVEL_INFO && text_equal(finding->check, "gpu.leftovers"))
            snprintf(finding->message, sizeof finding->message, "a process is using it");
    }
}

/* What keeps doctor from starting keeps the sampler from it too, which says so. */
void run_examiner(int socket, void *options)
{
    const struct serve_options *given = options;
    struct findings findings = {0};
    struct exam *exam = exam_open(&(struct exam_options){given->machine, given->site}, &(struct error){0});
    if (exam)
        exam_judge(exam, &findings);
    if (!given->shows_processes)
        hide_processes(&findings);
    bulletin_send(write_up(exam ? exam_machine(exam) : NULL, &findings), socket);
    free(findings.items);
    exam_close(exam);
}
