#include "base/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/syscalls.h"

enum {
    CHILD_SOCKET = 3
};

static const double DYING_SECONDS = 0.1;
static const double RESUMING_SECONDS = 0.02;

/* Linux has close_range since 5.9. Trying every number takes minutes where a container allows a billion. */
static void close_from(int first)
{
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
    AUTO_CLOSEDIR DIR *open_now = directory_open("/proc/self/fd");
    for (const char *name; (name = directory_next(open_now));) {
        int descriptor = (int)strtol(name, NULL, 10);
        if (descriptor >= first && descriptor != dirfd(open_now))
            close(descriptor);
    }
    for (int descriptor = first, limit = open_now ? 0 : getdtablesize(); descriptor < limit; descriptor++)
        close(descriptor);
}

static void detach(int socket, pid_t parent)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(0);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(SIGINT, SIG_IGN); /* Ctrl-C reaches the whole group, and is the parent's to act on */
    signal(SIGTERM, SIG_DFL);

    dup2(socket, CHILD_SOCKET);
    close_from(CHILD_SOCKET + 1);
    for (int standard = 0; standard < CHILD_SOCKET; standard++) {
        close(standard);
        open("/dev/null", O_RDWR);
    }
}

bool child_start(struct child *child, child_main *run, void *context, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail(error, EXIT_OTHER, "cannot make a socket for a reader process: %s", strerror(errno));
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0) {
        detach(ends[1], parent);
        run(CHILD_SOCKET, context);
        _exit(0);
    }
    int reason = errno;
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return fail(error, EXIT_OTHER, "cannot start a reader process: %s", strerror(reason));
    }
    *child = (struct child){pid, ends[0]};
    return true;
}

static bool becomes_readable(int socket, double deadline)
{
    for (;;) {
        struct timespec left = clock_until(deadline);
        int ready = ppoll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, &left, NULL);
        if (ready >= 0 || errno != EINTR)
            return ready > 0;
    }
}

ssize_t child_receive(const struct child *child, void *buffer, size_t size, double deadline)
{
    /* After Ctrl-Z and `fg` the deadline has passed for no fault of the child, so it gets a moment more. */
    if (!becomes_readable(child->socket, deadline) &&
        !becomes_readable(child->socket, clock_steady() + RESUMING_SECONDS))
        return -1;
    ssize_t length = TEMP_FAILURE_RETRY(read(child->socket, buffer, size));
    return length < 0 ? 0 : length;
}

/* Reaping matters even at exit: the first process of many containers leaves orphans as zombies. */
static bool is_reaped_within(pid_t pid, double seconds)
{
    double deadline = clock_steady() + seconds;
    sigset_t exited;
    sigset_t previous;
    sigemptyset(&exited);
    sigaddset(&exited, SIGCHLD);
    sigprocmask(SIG_BLOCK, &exited, &previous);
    bool is_gone;
    while (!(is_gone = waitpid(pid, NULL, WNOHANG) != 0) && clock_steady() < deadline) {
        struct timespec left = clock_until(deadline);
        sigtimedwait(&exited, NULL, &left);
    }
    sigprocmask(SIG_SETMASK, &previous, NULL);
    return is_gone;
}

pid_t child_end(struct child *child, double patience)
{
    pid_t pid = child->pid;
    if (!pid)
        return 0;
    child->pid = 0;
    close(child->socket);
    if (is_reaped_within(pid, patience))
        return 0;
    kill(pid, SIGKILL);
    return is_reaped_within(pid, DYING_SECONDS) ? 0 : pid;
}
