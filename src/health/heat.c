#include "health/heat.h"

#include "base/number.h"
#include "model/request.h"

/* Newer NVIDIA GPUs give their limit only as a margin from the temperature now. */
double temperature_limit_of(const struct record *gpu, double usual)
{
    double limit = usual;
    for (const enum field_id *id = FIELD_LIST(F_TEMP_MAX, F_TEMP_SLOWDOWN); *id; id++)
        limit = record_number(gpu, *id) > 0 ? smaller(limit, record_number(gpu, *id)) : limit;
    if (record_has(gpu, F_TEMP) && record_has(gpu, F_TEMP_MARGIN) && !record_has(gpu, F_TEMP_MAX))
        limit = smaller(limit, record_number(gpu, F_TEMP) + record_number(gpu, F_TEMP_MARGIN));
    return limit;
}
