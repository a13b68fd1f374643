#include "top/relief.h"

#include "base/text.h"
#include "collect/driver.h"
#include "collect/stuck.h"

/* The collector notes each slow call. A GPU's subject starts with the driver's id, and ends with the GPU's index. */
static bool find_suspect(pid_t sampler, unsigned *index)
{
    struct stuck children[MOST_STUCK];
    for (size_t i = stuck_load(children); i-- > 0;) {
        struct subject subject = children[i].subject;
        *index = subject.number % MAX_DEVICES;
        if (children[i].watcher == sampler)
            return subject.kind == SUBJECT_GPU && subject.number >> 24 == DRIVER_NVIDIA;
    }
    return false;
}

void relief_follow(struct relief *relief, const struct sampler *main, const struct collector_options *machine,
                   const struct request *request)
{
    if (relief->tried_for == main->taken + 1)
        return;
    relief_stop(relief);
    if (!sampler_is_late(main) || !find_suspect(main->child.pid, &relief->suspect))
        return;
    relief->tried_for = main->taken + 1;
    char ids[MAX_DEVICES * sizeof "255,"] = "";
    FOR_EACH_DEVICE (device, &main->latest)
        if (device->index != relief->suspect && !device_is_faulty(device) && !device_is_only_on_bus(device))
            text_append(ids, sizeof ids, ",", "%u", device->index);
    struct collector_options others = *machine;
    others.ids = ids;
    if (*ids && !sampler_start(&relief->sampler, &others, request, &(struct error){0}))
        sampler_stop(&relief->sampler);
}

bool relief_receive(struct relief *relief, struct snapshot *shown)
{
    struct sampler *sampler = &relief->sampler;
    if (!sampler_receive(sampler, &(struct error){0})) {
        relief_stop(relief);
        return false;
    }
    if (sampler->is_busy)
        return false;
    FOR_EACH_DEVICE (device, shown) {
        FOR_EACH_DEVICE (newer, &sampler->latest) {
            if (newer->index == device->index) {
                struct device older = *device;
                *device = *newer;
                *newer = older;
            }
        }
    }
    return true;
}

bool relief_is_working(const struct relief *relief)
{
    return relief->sampler.taken && !sampler_is_late(&relief->sampler);
}

void relief_stop(struct relief *relief)
{
    if (relief->sampler.child.pid)
        sampler_stop(&relief->sampler);
}
