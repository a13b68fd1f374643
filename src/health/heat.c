#include "health/heat.h"

#include "base/number.h"
#include "model/request.h"
#include "model/vendor.h"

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

/* From Hopper on, NVIDIA gives none in degrees. */
double memory_temperature_limit_of(const struct record *gpu)
{
    const double of_hbm = 95;
    return !record_has(gpu, F_TEMP_MEMORY_MAX) && is_made_by(gpu, VENDOR_NVIDIA)
               ? of_hbm
               : record_number(gpu, F_TEMP_MEMORY_MAX);
}
