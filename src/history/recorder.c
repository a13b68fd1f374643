#include "history/recorder.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/interruption.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "history/reader.h"

static const double FIRST_PAUSE = 1;
static const double LONGEST_RENEWAL_PAUSE = 60;
static const double LONGEST_REOPENING_PAUSE = 4;
static const size_t MOST_UNWRITTEN_EVENTS = 200;

static bool is_due(struct retry *retry, double longest_pause)
{
    if (clock_steady() < retry->due)
        return false;
    retry->pause = smaller(larger(2 * retry->pause, FIRST_PAUSE), longest_pause);
    retry->due = clock_steady() + retry->pause;
    return true;
}

/* Removes the days that are too old, and takes in the journals that a crash has left to other days. */
static void tidy(const struct recorder_options *options, int64_t now)
{
    AUTO_LOG_NAMES struct log_names names = {0};
    struct log_name oldest = log_name_at(day_of(now, -(int)options->kept_days).begin, "");
    log_names_read(options->folder, &names);
    FOR_EACH_LOG (name, &names) {
        AUTO_FREE char *path = text_format("%s/%s", options->folder, name->file);
        struct log_writer writer;
        struct error error;
        int64_t midday;
        if (!name->is_ours || !text_equal(name->series, options->series))
            continue;
        if (options->kept_days && strcmp(name->date, oldest.date) < 0)
            writer_remove(options->folder, name->file);
        else if (file_exists("%s" JOURNAL_SUFFIX, path) && (midday = log_midday(path)) >= 0 &&
                 writer_open(&writer, options->folder, name->file, (struct period){midday, midday}, &error))
            writer_close(&writer, &error);
    }
}

static bool open_log(struct recorder *recorder, int64_t now, struct error *error)
{
    const struct recorder_options *options = recorder->options;
    tzset();
    mkdir(options->folder, 0755); /* if this fails, so will the opening */
    tidy(options, now);
    return writer_open(&recorder->writer, options->folder, log_name_at(now, options->series).file, day_of(now, 0),
                       error);
}

static struct log_event *note(struct recorder *recorder, const char *kind, int64_t time)
{
    return chunk_add_event(&recorder->unwritten, time, kind, NULL);
}

bool recorder_open(struct recorder *recorder, const struct recorder_options *options, struct error *error)
{
    *recorder = (struct recorder){options, .observer = {options->metrics, !options->machine.ids}};
    if (!(recorder->collector = collector_open(&options->machine, error)))
        return false;
    if (!collector_snapshot(recorder->collector)->count)
        return fail(error, EXIT_NOT_FOUND, "the driver is running, and has no GPU to record");
    if (mkdir(options->folder, 0755) != 0 && errno != EEXIST)
        return fail(error, errno == EACCES ? EXIT_NO_PERMISSION : EXIT_USAGE, "cannot make the folder %s: %s",
                    options->folder, strerror(errno)) ||
               advise(error, "give -p a folder that this user can write");
    int64_t now = (int64_t)(clock_wall() * 1000);
    log_text_set(note(recorder, EVENT_START, now)->text, "anysmi " ANYSMI_VERSION);
    return claim_take(&recorder->claim, options->folder, options->series, error) && open_log(recorder, now, error);
}

/* A GPU that hangs is tried again in good time without this. */
static bool could_gain_by_renewal(const struct recorder *recorder)
{
    const struct snapshot *machine = collector_snapshot(recorder->collector);
    for (const struct tracked *each = recorder->observer.cards;
         each < recorder->observer.cards + recorder->observer.count; each++)
        if (each->is_lost && (!each->device || each->device->fault.status != STATUS_TIMED_OUT))
            return true;
    FOR_EACH_ROW (warning, record_list(&machine->host, KIND_WARNING))
        if (record_number(warning, W_EXIT_CODE))
            return true;
    return false;
}

/* A driver that was loaded anew answers only a new session, and may have given its cards other indexes. */
static void renew_collector(struct recorder *recorder)
{
    struct collector_options machine = recorder->options->machine;
    struct error error;
    AUTO_FREE char *ids = machine.ids ? observer_ids(&recorder->observer) : NULL;
    machine.ids = ids;
    struct collector *renewed = collector_open(&machine, &error);
    if (!renewed && ids) {
        machine.ids = NULL;
        renewed = collector_open(&machine, &error);
    }
    if (!renewed)
        return;
    observer_prime(renewed);
    collector_close(recorder->collector);
    recorder->collector = renewed;
    free(recorder->ids);
    recorder->ids = ids ? text_copy(ids) : NULL;
}

/* A log holds nothing from outside its day. */
static void add_unwritten_events(struct recorder *recorder, struct chunk *entry)
{
    struct chunk *earlier = &recorder->unwritten;
    for (size_t i = 0; i < earlier->event_count; i++)
        if (!period_has(recorder->writer.day, earlier->events[i].time))
            earlier->events[i].time = entry->cells[CELL_TIME];
    if (recorder->lost_samples) {
        AUTO_FREE char *words = text_format("%lu samples could not be written", recorder->lost_samples);
        log_text_set(note(recorder, EVENT_GAP, entry->cells[CELL_TIME])->text, words);
    }
    chunk_append(earlier, entry);
}

static bool store(struct recorder *recorder, struct error *error)
{
    struct log_writer *writer = &recorder->writer;
    int64_t now = recorder->entry.cells[CELL_TIME];
    struct stat status;
    if (writer->path && (!period_has(writer->day, now) || (fstat(writer->log, &status) == 0 && !status.st_nlink)) &&
        !writer_close(writer, error))
        recorder->options->say("%s", error->message);
    if (!writer->path && (!is_due(&recorder->reopening, LONGEST_REOPENING_PAUSE) || !open_log(recorder, now, error)))
        return false;
    size_t held = recorder->unwritten.event_count;
    add_unwritten_events(recorder, &recorder->entry);
    bool is_stored = writer_add(writer, &recorder->unwritten, error);
    chunk_clear(&recorder->unwritten);
    recorder->unwritten.event_count = is_stored ? 0 : held;
    return is_stored;
}

bool recorder_sample(struct recorder *recorder)
{
    struct chunk *entry = &recorder->entry;
    struct error error = {0};
    observer_sample(&recorder->observer, recorder->collector, entry);
    if (is_interrupted()) /* the signal may have ended the readers too, which would look like lost GPUs */
        return false;
    bool is_stored = store(recorder, &error);
    if (is_stored && recorder->lost_samples)
        recorder->options->say("the log is being written again, after %lu lost samples", recorder->lost_samples);
    if (!is_stored && !recorder->lost_samples)
        recorder->options->say("%s; samples are lost until that ends", error.message);
    for (size_t i = 0; !is_stored && i < entry->event_count && recorder->unwritten.event_count < MOST_UNWRITTEN_EVENTS;
         i++)
        *note(recorder, "", 0) = entry->events[i];
    recorder->lost_samples = is_stored ? 0 : recorder->lost_samples + 1;
    if (is_stored)
        recorder->reopening = (struct retry){0};

    if (!could_gain_by_renewal(recorder))
        recorder->renewal = (struct retry){0};
    else if (is_due(&recorder->renewal, LONGEST_RENEWAL_PAUSE))
        renew_collector(recorder);
    return is_stored;
}

void recorder_close(struct recorder *recorder)
{
    struct error error;
    int64_t now = (int64_t)(clock_wall() * 1000);
    chunk_clear(&recorder->entry);
    chunk_add_event(&recorder->entry, now, EVENT_STOP, NULL);
    if (recorder->writer.path && period_has(recorder->writer.day, now))
        writer_add(&recorder->writer, &recorder->entry, &error);
    if (!writer_close(&recorder->writer, &error))
        recorder->options->say("%s; the last samples stay in its journal", error.message);
    collector_close(recorder->collector);
    claim_release(&recorder->claim);
    observer_free(&recorder->observer);
    chunk_free(&recorder->entry);
    chunk_free(&recorder->unwritten);
    free(recorder->ids);
}
