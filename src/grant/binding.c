/* Keeps a job on the CPUs and the memory that are near its GPUs. */
#include <errno.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "grant/launch.h"

/* If it is not known for one of the GPUs, any may be near. */
static struct set near_all(const struct inventory *inventory, enum field_id list)
{
    struct set all = {0};
    FOR_EACH_CHOSEN (stock, inventory) {
        struct set near = set_parse(record_text(stock->gpu, list));
        if (set_is_empty(&near))
            return near;
        set_add_all(&all, &near);
    }
    return all;
}

void find_near(const struct inventory *inventory, struct set *cpus, struct set *memory_nodes)
{
    *cpus = near_all(inventory, F_CPU_AFFINITY);
    *memory_nodes = near_all(inventory, F_MEMORY_AFFINITY);
    FOR_EACH_CHOSEN (stock, inventory)
        if (!set_is_empty(memory_nodes) && record_has(stock->gpu, F_GPU_NUMA_ID))
            set_add(memory_nodes, (unsigned long)record_number(stock->gpu, F_GPU_NUMA_ID));
}

/* A kernel without NUMA, or a container that forbids these calls, leaves nothing to bind. */
static void bind_memory(const struct set *near)
{
    struct set allowed = {0};
    struct set bound = {0};
    int policy = MPOL_DEFAULT;
    syscall(SYS_get_mempolicy, NULL, &allowed, SET_SIZE, NULL, MPOL_F_MEMS_ALLOWED);
    syscall(SYS_get_mempolicy, &policy, &bound, SET_SIZE, NULL, 0);
    struct set nodes = set_common(near, (policy & ~MPOL_MODE_FLAGS) == MPOL_BIND ? &bound : &allowed);
    if (!set_is_empty(&nodes))
        syscall(SYS_set_mempolicy, MPOL_BIND, &nodes, SET_SIZE);
}

bool bind_to(const struct set *cpus, const struct set *memory_nodes, struct error *error)
{
    struct set allowed = {0};
    sched_getaffinity(0, sizeof allowed, (cpu_set_t *)&allowed);
    struct set both = set_common(cpus, &allowed);
    if (!set_is_empty(cpus) && set_is_empty(&both))
        return fail(error, EXIT_OK, "the job is not bound, since it may use none of the near CPUs, %.100s",
                    set_format(cpus).text);
    if (!set_is_empty(&both) && sched_setaffinity(0, sizeof both, (cpu_set_t *)&both) != 0)
        return fail(error, EXIT_OK, "the job could not be bound to the near CPUs: %s", strerror(errno));
    bind_memory(memory_nodes);
    return true;
}
