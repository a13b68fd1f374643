/* Why a page of memory is retired, in NVML's order. */
#pragma once

#include "model/field.h"

#define CAUSE_SINGLE_BIT "Single Bit ECC"
#define CAUSE_DOUBLE_BIT "Double Bit ECC"

static const struct {
    const char *name;
    enum field_id count;
} RETIREMENT_CAUSES[] = {{CAUSE_SINGLE_BIT, F_RETIRED_SINGLE}, {CAUSE_DOUBLE_BIT, F_RETIRED_DOUBLE}};
