#include "collect/driver.h"

#include <sys/socket.h>

#include "collect/worker.h"

enum {
    MOST_HANGS = 3 /* in one reading; each may leave a process behind */
};

static const double EXIT_SECONDS = 1;
static const struct subject THE_DRIVER = {SUBJECT_DRIVER, 0};

static struct subject subject_of(const struct device *device)
{
    return (struct subject){SUBJECT_GPU, device->index};
}

/* If the job could not run at all, it finishes with a fault. */
static void run_job(struct driver *driver, const struct job *job, struct outcome *outcome)
{
    *outcome = (struct outcome){.progress.fault.status = STATUS_ERROR};
    const struct fault *earlier = quarantine_find(driver->quarantine, THE_DRIVER);
    if (earlier) {
        outcome->progress.fault = *earlier;
        return;
    }
    if (!driver->child.pid &&
        !child_start(&driver->child, driver->serve, (void *)driver->options, &outcome->progress.fault.error))
        return;
    send(driver->child.socket, job, sizeof *job, MSG_NOSIGNAL); /* a dead child shows as a crash below */
    worker_await(&driver->child, driver->options, driver->machine, outcome);
}

static struct fault blame_driver(struct driver *driver, const struct outcome *outcome)
{
    struct fault cause = outcome_fault(outcome, driver->options);
    struct fault fault = cause;
    fail(&fault.error, cause.error.code, "the driver is not answering: %s", cause.error.message);
    advise(&fault.error, "%s", cause.error.remedy);
    quarantine_add(driver->quarantine, THE_DRIVER, outcome->stuck, &fault);
    return fault;
}

static struct fault blame_device(struct driver *driver, const struct device *device, const struct outcome *outcome)
{
    struct fault fault = outcome_fault(outcome, driver->options);
    quarantine_add(driver->quarantine, subject_of(device), outcome->stuck, &fault);
    return fault;
}

bool driver_start(struct driver *driver, struct error *error)
{
    struct outcome outcome;
    run_job(driver, &(struct job){JOB_READ}, &outcome);
    *error = outcome.ending == WORK_FINISHED ? outcome.progress.fault.error : blame_driver(driver, &outcome).error;
    return error->code == EXIT_OK;
}

static void plan(struct driver *driver, const struct snapshot *chosen, struct job *job)
{
    FOR_EACH_DEVICE (device, chosen) {
        const struct fault *earlier = quarantine_find(driver->quarantine, subject_of(device));
        if (earlier)
            device->fault = *earlier;
        if (!device_is_faulty(device))
            job->devices[job->device_count++] = (unsigned short)device->index;
    }
}

/*
 * Keeps the devices that are still to be read, in reverse order. Neighbours share switches and fail together, so the
 * far end is the better test of whether the driver still works.
 */
static void plan_rest(const struct driver *driver, const struct progress *progress, struct job *job)
{
    struct job before = *job;
    job->device_count = 0;
    for (unsigned i = before.device_count; i-- > 0;) {
        unsigned short index = before.devices[i];
        if (!progress->device_finished[index] && !device_is_faulty(driver->machine->devices[index]))
            job->devices[job->device_count++] = index;
    }
}

static void fail_rest(const struct driver *driver, const struct progress *progress, struct job *job,
                      const struct fault *fault)
{
    plan_rest(driver, progress, job);
    for (unsigned i = 0; i < job->device_count; i++)
        driver->machine->devices[job->devices[i]]->fault = *fault;
}

void driver_read(struct driver *driver, const struct snapshot *chosen, const struct request *request)
{
    struct job job = {JOB_READ, *request};
    if (request_is_of_devices(request))
        plan(driver, chosen, &job);
    unsigned hangs = 0;
    do {
        struct outcome outcome;
        const struct progress *progress = &outcome.progress;
        run_job(driver, &job, &outcome);
        if (outcome.ending == WORK_FINISHED) {
            if (progress->fault.error.code) {
                fail_rest(driver, progress, &job, &progress->fault);
                driver_stop(driver);
            }
            return;
        }

        hangs += outcome.ending == WORK_HUNG;
        bool hung_again_at_once = outcome.ending == WORK_HUNG && hangs > 1 && job.device_count > 1 &&
                                  progress->place.device == job.devices[0];
        if (outcome.ending == WORK_CRASHED && progress->manner == CALL_AMONG_OTHERS) {
            job.one_call_at_a_time = true;
        } else if (progress->place.device == NO_DEVICE || hung_again_at_once || hangs == MOST_HANGS) {
            struct fault fault = blame_driver(driver, &outcome);
            fail_rest(driver, progress, &job, &fault);
            return;
        } else {
            struct device *device = driver->machine->devices[progress->place.device];
            device->fault = blame_device(driver, device, &outcome);
        }
        plan_rest(driver, progress, &job);
    } while (job.device_count);
}

struct fault driver_apply(struct driver *driver, const struct device *device, struct setting setting)
{
    const struct fault *earlier = quarantine_find(driver->quarantine, subject_of(device));
    if (earlier)
        return *earlier;
    struct outcome outcome;
    run_job(driver,
            &(struct job){JOB_APPLY, .setting = setting, .device_count = 1, .devices = {(unsigned short)device->index}},
            &outcome);
    bool hung_again = outcome.ending == WORK_HUNG && driver->last_setting_hung;
    driver->last_setting_hung = outcome.ending == WORK_HUNG;
    if (outcome.ending == WORK_FINISHED)
        return outcome.progress.fault;
    if (outcome.progress.place.device == NO_DEVICE)
        return blame_driver(driver, &outcome);
    struct fault fault = hung_again ? blame_driver(driver, &outcome) : blame_device(driver, device, &outcome);
    advise(&fault.error, "the change may or may not have been made; look for Xid errors in the kernel log");
    return fault;
}

void driver_stop(struct driver *driver)
{
    child_end(&driver->child, EXIT_SECONDS);
}
