#include "collect/quarantine.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "sources/host/process.h"

static const double RETRY_SECONDS = 60;

struct quarantined {
    struct subject subject;
    pid_t stuck;
    unsigned long long stuck_started;
    double until;
    struct fault fault;
};

/* Only a file that is this user's own can keep a GPU from being read. */
static int open_notes(int flags)
{
    const char *folder = getenv("XDG_RUNTIME_DIR");
    AUTO_FREE char *path = text_format("%s/anysmi-stuck-%u", folder && *folder ? folder : "/tmp", geteuid());
    int file = open(path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    struct stat status;
    if (file < 0 ||
        (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() && status.st_nlink == 1))
        return file;
    close(file);
    return -1;
}

static bool is_still_stuck(const struct quarantined *entry)
{
    struct process_status status;
    if (!entry->stuck || waitpid(entry->stuck, NULL, WNOHANG) > 0 ||
        !process_status("", (unsigned)entry->stuck, &status))
        return false;
    return status.started == entry->stuck_started && (status.state != 'Z' || status.threads > 1);
}

static void append(struct quarantine *quarantine, const struct quarantined *entry)
{
    quarantine->entries = reserve(quarantine->entries, &quarantine->capacity, quarantine->count + 1, sizeof *entry);
    quarantine->entries[quarantine->count++] = *entry;
}

/* A line is: kind of subject, its number, the child's id, and when the child started. */
static void load_line(struct quarantine *quarantine, char *line)
{
    struct quarantined entry = {.fault.status = STATUS_TIMED_OUT};
    entry.subject.kind = (enum subject_kind)strtoul(line, &line, 10);
    entry.subject.number = (unsigned)strtoul(line, &line, 10);
    entry.stuck = (pid_t)(strtoul(line, &line, 10) & INT_MAX);
    entry.stuck_started = strtoull(line, NULL, 10);
    fail(&entry.fault.error, EXIT_OTHER, "not asked, since an earlier run's call still hangs, in process %d",
         entry.stuck);
    advise(&entry.fault.error,
           "look for Xid errors in the kernel log; a call that cannot be killed usually takes a reboot");
    if (is_still_stuck(&entry))
        append(quarantine, &entry);
}

void quarantine_load(struct quarantine *quarantine)
{
    char notes[4096];
    AUTO_CLOSE int file = open_notes(O_RDONLY);
    ssize_t length = file < 0 ? 0 : read(file, notes, sizeof notes - 1);
    notes[length < 0 ? 0 : length] = '\0';
    char *rest = notes;
    for (char *line; (line = text_next(&rest, "\n")) && *line;)
        load_line(quarantine, line);
}

static void save(const struct quarantine *quarantine)
{
    AUTO_CLOSE int file = open_notes(O_WRONLY | O_CREAT);
    if (file < 0 || ftruncate(file, 0) != 0)
        return;
    for (const struct quarantined *entry = quarantine->entries; entry < quarantine->entries + quarantine->count;
         entry++)
        if (entry->stuck)
            dprintf(file, "%u %u %d %llu\n", entry->subject.kind, entry->subject.number, entry->stuck,
                    entry->stuck_started);
}

void quarantine_add(struct quarantine *quarantine, struct subject subject, pid_t stuck, const struct fault *fault)
{
    struct process_status status = {0};
    if (stuck)
        process_status("", (unsigned)stuck, &status);
    append(quarantine, &(struct quarantined){subject, stuck, status.started, clock_steady() + RETRY_SECONDS, *fault});
    if (stuck)
        save(quarantine);
}

const struct fault *quarantine_find(struct quarantine *quarantine, struct subject subject)
{
    for (size_t i = quarantine->count; i-- > 0;) {
        struct quarantined *entry = &quarantine->entries[i];
        if (entry->subject.kind != subject.kind || entry->subject.number != subject.number)
            continue;
        if (is_still_stuck(entry) || clock_steady() < entry->until)
            return &entry->fault;
        *entry = quarantine->entries[--quarantine->count];
    }
    return NULL;
}

void quarantine_free(struct quarantine *quarantine)
{
    free(quarantine->entries);
}
