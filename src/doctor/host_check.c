#include <math.h>

#include "base/number.h"
#include "doctor/checks.h"
#include "health/sensors.h"

/* Above the site's limit and within its maker's, a part is only warm. */
void check_host_temperature(const struct visit *visit)
{
    if (!needs_root(visit))
        return;
    struct sensors sensors = sensors_read(visit->exam->root);
    double hottest = 0;
    for (size_t i = 0; i < sensors.count; i++) {
        const struct sensor *sensor = &sensors.items[i];
        double limit = site_limit(visit, sensor->kind == SENSOR_CPU ? LIMIT_CPU_TEMPERATURE : LIMIT_DISK_TEMPERATURE);
        if (isnan(sensor->celsius))
            say(visit, LEVEL_UNKNOWN, NULL, "the temperature of %s cannot be read", sensor->name);
        else if (sensor->celsius > limit)
            say(visit, sensor->most && sensor->celsius > sensor->most ? LEVEL_FAIL : LEVEL_WARN, REMEDY_COOLING,
                "%s is at %.0f C, and the limit is %.0f", sensor->name, sensor->celsius, limit);
        else
            hottest = larger(hottest, sensor->celsius);
    }
    if (sensors.count)
        pass(visit, "the hottest of %zu processors and disks is at %.0f C", sensors.count, hottest);
    else if (!visit->exam->is_virtual && count_own_gpus(visit->exam))
        say(visit, LEVEL_UNKNOWN, "load coretemp or k10temp, and drivetemp for SATA disks",
            "no processor or disk shows its temperature");
    free(sensors.items);
}
