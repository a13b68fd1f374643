/* NVIDIA's chip generations, which decide parts of the report's layout. */
#pragma once

#include "model/record.h"

/* The numbers are NVML's. */
enum architecture {
    ARCHITECTURE_UNKNOWN = 0,
    ARCHITECTURE_KEPLER = 2,
    ARCHITECTURE_MAXWELL,
    ARCHITECTURE_PASCAL,
    ARCHITECTURE_VOLTA,
    ARCHITECTURE_TURING,
    ARCHITECTURE_AMPERE,
    ARCHITECTURE_ADA,
    ARCHITECTURE_HOPPER,
    ARCHITECTURE_BLACKWELL,
    ARCHITECTURE_RUBIN = 13,
    ARCHITECTURE_COUNT
};

extern const char *const ARCHITECTURE_NAMES[ARCHITECTURE_COUNT];

/* A name that is not in the list counts as newer than all. */
enum architecture architecture_of(const struct record *gpu);
