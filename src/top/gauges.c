#include "top/gauges.h"

#include <sys/param.h>

#include "base/memory.h"
#include "base/number.h"

#define GIB (1024.0 * 1024 * 1024)

const struct gauge GAUGES[GAUGE_COUNT] = {
    [GAUGE_LOAD] = {"Load", "%", STYLE_LOAD, F_UTIL_GPU, NO_FIELD, 1},
    [GAUGE_MEMORY] = {"Memory", "G", STYLE_MEMORY, F_MEMORY_USED, F_MEMORY_TOTAL, GIB, 1},
    [GAUGE_POWER] = {"Power", "W", STYLE_POWER, F_POWER, F_POWER_ENFORCED, 1},
    [GAUGE_HEAT] = {"Temp", "C", STYLE_HEAT, F_TEMP, NO_FIELD, 1},
};

static const struct gauge SHARED_MEMORY = {"Memory", "G", STYLE_MEMORY, F_SHARED_USED, F_SHARED_TOTAL, GIB, 1};
static const struct gauge INSTANCE_MEMORY = {"Memory", "G", STYLE_MEMORY, I_MEMORY_USED, I_MEMORY_TOTAL, GIB, 1};

void gauges_request(struct request *request)
{
    FOR_EACH (gauge, GAUGES)
        request_add_list(request, FIELD_LIST(gauge->part, gauge->whole));
    request_add_list(request,
                     FIELD_LIST(SHARED_MEMORY.part, SHARED_MEMORY.whole, INSTANCE_MEMORY.part, INSTANCE_MEMORY.whole));
}

static const struct gauge *gauge_of(const struct record *gpu, enum gauge_id id)
{
    if (gpu->kind == KIND_INSTANCE)
        return &INSTANCE_MEMORY;
    return id == GAUGE_MEMORY && record_has(gpu, SHARED_MEMORY.whole) ? &SHARED_MEMORY : &GAUGES[id];
}

static double whole_of(const struct record *gpu, const struct gauge *gauge)
{
    return gauge->whole ? record_number(gpu, gauge->whole) : 100;
}

double gauge_share(const struct record *gpu, enum gauge_id id)
{
    const struct gauge *gauge = gauge_of(gpu, id);
    double whole = whole_of(gpu, gauge);
    return record_has(gpu, gauge->part) && whole > 0 ? record_number(gpu, gauge->part) / whole : -1;
}

struct cell gauge_text(const struct record *gpu, enum gauge_id id)
{
    const struct gauge *gauge = gauge_of(gpu, id);
    if (!record_has(gpu, gauge->part))
        return gap_mark(record_status(gpu, gauge->part));
    double part = record_number(gpu, gauge->part) / gauge->per_unit;
    if (!gauge->whole || !record_has(gpu, gauge->whole))
        return cell_printf("%.*f%s", gauge->decimals, part, gauge->unit);
    return cell_printf("%.*f/%.0f%s", gauge->decimals, part, whole_of(gpu, gauge) / gauge->per_unit, gauge->unit);
}

void trend_add(struct trend *trend, const struct record *gpu)
{
    for (enum gauge_id id = 0; id < GAUGE_COUNT; id++) {
        enum field_id part = gpu ? gauge_of(gpu, id)->part : NO_FIELD;
        trend->readings[id][trend->count % TREND_LENGTH] =
            gpu && record_has(gpu, part) ? (float)smaller(larger(record_number(gpu, part), 0), 1e30) : -1;
    }
    trend->count++;
}

/* Where the GPU gives no limit, the highest reading is the top. */
void trend_paint(const struct trend *trend, const struct record *gpu, enum gauge_id id, struct area plot)
{
    int count = MIN((int)MIN(trend->count, TREND_LENGTH), plot.width);
    double whole = whole_of(gpu, gauge_of(gpu, id));
    double peak = 1;
    for (int age = 0; age < count; age++)
        peak = larger(peak, trend->readings[id][(trend->count - 1 - age) % TREND_LENGTH]);
    for (int age = 0; age < count; age++)
        paint_column(plot, plot.width - 1 - age, GAUGES[id].style,
                     trend->readings[id][(trend->count - 1 - age) % TREND_LENGTH] / (whole > 0 ? whole : peak));
}
