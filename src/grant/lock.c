#include "grant/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "sources/adapter/catalog.h"

static const double TURN_PATIENCE = 2;
static const double TURN_POLL = 0.002;

/* Two chips of one board may share an address. */
static bool has_own_address(const struct inventory *inventory, const struct stock *stock)
{
    FOR_EACH_STOCK (other, inventory)
        if (other != stock && text_equal(record_text(other->gpu, F_BUS_ID), record_text(stock->gpu, F_BUS_ID)))
            return false;
    return bus_id_parse(record_text(stock->gpu, F_BUS_ID), &(struct bus_id){0});
}

static int open_lock_file(const struct inventory *inventory, const struct stock *stock)
{
    const int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    AUTO_FREE char *folder = text_format(PCI_DEVICES "/%s", inventory->root, record_text(stock->gpu, F_BUS_ID));
    if (has_own_address(inventory, stock) && access(folder, F_OK) == 0)
        return open(folder, flags);
    const struct dev_node *node = main_node(&stock->nodes);
    AUTO_FREE char *path = node ? machine_path(inventory->root, node->path) : NULL;
    return path ? open(path, flags) : -1;
}

int lock_try(const struct inventory *inventory, const struct stock *stock, bool will_hold)
{
    int descriptor = inventory->root ? open_lock_file(inventory, stock) : -1;
    if (descriptor < 0)
        return NO_LOCK;
    if (flock(descriptor, (will_hold ? LOCK_EX : LOCK_SH) | LOCK_NB) == 0)
        return descriptor;
    int outcome = errno == EWOULDBLOCK ? LOCK_HELD : NO_LOCK;
    close(descriptor);
    return outcome;
}

int lock_turn(const char *root)
{
    AUTO_FREE char *bus = text_format(PCI_DEVICES, root);
    int descriptor = open(bus, O_RDONLY | O_CLOEXEC);
    double deadline = clock_steady() + TURN_PATIENCE;
    while (descriptor >= 0 && flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
           clock_steady() < deadline)
        clock_sleep_until(clock_steady() + TURN_POLL);
    return descriptor;
}
