/* Fields that follow from other fields, whichever source gave those. */
#pragma once

#include "model/request.h"
#include "model/snapshot.h"

#define VENDOR_NVIDIA "NVIDIA"

/* Adds the fields that the requested ones are worked out from. */
void derive_add_inputs(struct request *request);

/* Fills in the requested fields that are still unread and can be worked out. */
void derive_fields(struct snapshot *snapshot, const struct request *request);

/* Whether more memory is unowned than a driver's own bookkeeping explains. */
bool has_much_unowned_memory(const struct record *gpu);
