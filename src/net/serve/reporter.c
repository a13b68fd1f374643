#include "net/serve/reporter.h"

#include <event2/bufferevent.h>
#include <sys/wait.h>

#include "base/memory.h"

static const double EXIT_PATIENCE = 0.05; /* clients wait for as long */

static void wake_in(struct reporter *reporter, double seconds)
{
    time_t whole = (time_t)seconds;
    event_add(reporter->timer, &(struct timeval){whole, (suseconds_t)(1e6 * (seconds - (double)whole))});
}

static void end_child(struct reporter *reporter, double patience)
{
    if (reporter->feed)
        bufferevent_free(reporter->feed);
    reporter->feed = NULL;
    child_end(&reporter->child, patience);
}

static void on_bytes(struct bufferevent *feed, void *context)
{
    struct reporter *reporter = context;
    while (bulletin_take(&reporter->latest, bufferevent_get_input(feed))) {
        reporter->has_sent = true;
        wake_in(reporter, reporter->patience);
        if (reporter->latest.refusal.code) {
            event_base_loopbreak(bufferevent_get_base(feed));
            return;
        }
    }
}

static void on_hang_up(struct bufferevent *feed, short events, void *context)
{
    (void)feed, (void)events;
    struct reporter *reporter = context;
    if (!reporter->has_sent || !reporter->ends_by_itself)
        reporter->options->say("%s has ended, and will be started again", reporter->name);
    end_child(reporter, EXIT_PATIENCE);
    wake_in(reporter, reporter->pause);
}

/* Those that outlived SIGKILL, and in a container all orphans. */
static void reap_strays(void)
{
    while (waitpid(-1, NULL, WNOHANG) > 0)
        ;
}

static void start_child(struct reporter *reporter)
{
    struct error error;
    reap_strays();
    reporter->has_sent = false;
    if (!child_start(&reporter->child, reporter->run, (void *)reporter->options, &error)) {
        reporter->options->say("%s", error.message);
        wake_in(reporter, reporter->pause);
        return;
    }
    evutil_make_socket_nonblocking(reporter->child.socket);
    reporter->feed = allocated(bufferevent_socket_new(event_get_base(reporter->timer), reporter->child.socket, 0));
    bufferevent_setcb(reporter->feed, on_bytes, NULL, on_hang_up, reporter);
    bufferevent_enable(reporter->feed, EV_READ);
    wake_in(reporter, reporter->patience);
}

static void on_time(evutil_socket_t unused, short events, void *context)
{
    (void)unused, (void)events;
    struct reporter *reporter = context;
    if (!reporter->child.pid) {
        start_child(reporter);
        return;
    }
    reporter->options->say("%s has been silent for %.0f s, and will be started again", reporter->name,
                           reporter->patience);
    end_child(reporter, 0);
    wake_in(reporter, reporter->pause);
}

void reporter_start(struct reporter *reporter, struct event_base *base)
{
    reporter->timer = allocated(evtimer_new(base, on_time, reporter));
    start_child(reporter);
}

void reporter_stop(struct reporter *reporter)
{
    end_child(reporter, CHILD_EXIT_SECONDS);
    event_free(reporter->timer);
    bulletin_free(&reporter->latest);
}
