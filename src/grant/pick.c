#include "grant/pick.h"

#include <sys/file.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "grant/lock.h"
#include "model/selection.h"

static struct verdict *verdict_on(struct pick *pick, const struct stock *stock)
{
    return &pick->verdicts[stock - pick->inventory.items];
}

static void overrule(struct verdict *verdict, enum standing standing, const char *reason)
{
    free(verdict->reason);
    *verdict = (struct verdict){standing, text_copy(reason)};
}

/* Of the vendor of `like`, or with NULL of all, those whose standing is at least as good. */
static unsigned count_at_least(struct pick *pick, const struct stock *like, enum standing worst)
{
    unsigned count = 0;
    FOR_EACH_STOCK (stock, &pick->inventory)
        count += (!like || is_of_same_vendor(stock, like)) && verdict_on(pick, stock)->standing <= worst;
    return count;
}

/* A job is built for one vendor, so which that is must not depend on what happens to be free. */
static void keep_one_vendor(struct pick *pick, unsigned wanted)
{
    const struct stock *first = NULL;
    unsigned most = 0;
    FOR_EACH_STOCK (stock, &pick->inventory) {
        unsigned count = count_at_least(pick, stock, STANDING_UNFIT);
        bool is_last_resort = first && is_intel_integrated(first->gpu);
        if ((most < wanted && count > most) || (is_last_resort && count >= wanted)) {
            first = stock;
            most = count;
        }
    }
    FOR_EACH_STOCK (stock, &pick->inventory)
        if (first && !is_of_same_vendor(stock, first) && verdict_on(pick, stock)->standing <= STANDING_UNFIT)
            overrule(verdict_on(pick, stock), STANDING_FOREIGN, "it is another vendor's (see --vendor)");
}

/* Returns the descriptor if the lock was got. */
static int try_lock(struct pick *pick, const struct stock *stock, const struct wish *wish, bool will_hold)
{
    int lock = lock_try(&pick->inventory, stock, will_hold);
    if (lock == LOCK_HELD)
        overrule(verdict_on(pick, stock), STANDING_TAKEN, "another `anysmi run` holds it");
    if (lock == NO_LOCK && wish->will_start)
        overrule(verdict_on(pick, stock), STANDING_UNFIT,
                 "it has neither a folder in /sys nor a node that can be locked");
    return lock;
}

static void release_locks(struct pick *pick)
{
    while (pick->lock_count) {
        flock(pick->locks[--pick->lock_count], LOCK_UN); /* also for what the job has left running */
        close(pick->locks[pick->lock_count]);
    }
}

static bool lock_chosen(struct pick *pick, const struct wish *wish)
{
    FOR_EACH_CHOSEN (stock, &pick->inventory) {
        int lock = try_lock(pick, stock, wish, true);
        if (lock < 0) {
            release_locks(pick);
            return false;
        }
        pick->locks[pick->lock_count++] = lock;
    }
    return true;
}

static void choose(struct pick *pick, unsigned wanted)
{
    const struct endpoint *candidates[MAX_DEVICES];
    unsigned count = 0;
    for (size_t i = 0; i < pick->inventory.count; i++) {
        pick->inventory.items[i].is_chosen = false;
        if (pick->verdicts[i].standing == STANDING_FREE)
            candidates[count++] = &pick->topology.endpoints[i];
    }
    pick->merits = search_best(&pick->topology, candidates, count, wanted);
    for (unsigned i = 0; i < wanted; i++)
        pick->inventory.items[candidates[i] - pick->topology.endpoints].is_chosen = true;
}

/* GPUs that have the same reason are named together. */
static bool refuse(struct pick *pick, unsigned wanted, struct error *error)
{
    struct set told = {0};
    unsigned available = count_at_least(pick, NULL, STANDING_FREE);
    pick->may_come_true = count_at_least(pick, NULL, STANDING_TAKEN) >= wanted;
    fail(error, EXIT_NOT_FOUND, "%u GPU%s wanted, and %u %s free", wanted, wanted == 1 ? " is" : "s are", available,
         available == 1 ? "is" : "are");
    FOR_EACH_STOCK (stock, &pick->inventory) {
        const struct verdict *verdict = verdict_on(pick, stock);
        struct set alike = {0};
        if (!verdict->reason || verdict->standing == STANDING_UNASKED || set_has(&told, stock->device->index))
            continue;
        FOR_EACH_STOCK (other, &pick->inventory)
            if (verdict_on(pick, other)->reason && text_equal(verdict_on(pick, other)->reason, verdict->reason))
                set_add(&alike, other->device->index);
        set_add_all(&told, &alike);
        text_append(error->remedy, sizeof error->remedy, "; ", "GPU %s: %s", set_format(&alike).text, verdict->reason);
    }
    if (!*error->remedy)
        advise(error, "this machine has no more of those that were asked for");
    return false;
}

bool pick_make(struct pick *pick, struct collector *collector, const struct collector_options *options,
               const struct wish *wish, struct error *error)
{
    struct request request = {0};
    if (wish->ids && !selection_prepare(wish->ids, &request, error))
        return false;
    inventory_request(&request);
    standing_request(&request);
    topology_collect(collector, request, true);
    pick->inventory = inventory_of(collector, options);
    pick->topology = topology_of(collector_snapshot(collector), options);
    if (!inventory_choose(&pick->inventory, collector_snapshot(collector), wish->ids, error))
        return false;

    unsigned wanted = wish->count;
    FOR_EACH_STOCK (stock, &pick->inventory) {
        *verdict_on(pick, stock) = standing_of(&pick->inventory, stock, wish, !options->from);
        wanted += !wish->count && stock->is_chosen;
    }
    if (wish->count)
        keep_one_vendor(pick, wanted);

    AUTO_CLOSE int turn = options->from ? -1 : lock_turn(options->source.root);
    FOR_EACH_STOCK (stock, &pick->inventory) {
        int lock = !options->from && verdict_on(pick, stock)->standing == STANDING_FREE
                       ? try_lock(pick, stock, wish, false)
                       : NO_LOCK;
        close_indirect(&lock);
    }
    do {
        if (count_at_least(pick, NULL, STANDING_FREE) < wanted)
            return refuse(pick, wanted, error);
        choose(pick, wanted);
    } while (wish->will_start && !lock_chosen(pick, wish));
    return true;
}

void pick_free(struct pick *pick)
{
    release_locks(pick);
    FOR_EACH (verdict, pick->verdicts)
        free(verdict->reason);
    inventory_free(&pick->inventory);
    topology_free(&pick->topology);
}
