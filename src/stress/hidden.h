/* The GPUs that the caller's visibility variables, its container or a guest keep from a stress test. */
#pragma once

#include "model/snapshot.h"
#include "model/vendor.h"

bool is_hidden_from_job(const struct device *device, bool has_backend);

/* Whether the back end obeys the vendor's variables itself, and so does not list what they hide. */
bool is_hidden_by_backend(const char *vendor);

/* How many GPUs the vendor's variables leave to the job; 0 if none is set. */
size_t count_named_gpus(const struct vendor *vendor);
