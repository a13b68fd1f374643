/* A change to a device, in terms that do not depend on its vendor. */
#pragma once

#include <limits.h>

enum setting_id {
    SET_PERSISTENCE, /* 0 or 1 */
    SET_POWER_LIMIT, /* milliwatts */
    SET_APP_CLOCKS,  /* memory and graphics MHz */
    RESET_APP_CLOCKS,
    SET_APP_CLOCKS_RESTRICTED, /* 0 or 1 */
    LOCK_GPU_CLOCKS,           /* lowest and highest MHz */
    RESET_GPU_CLOCKS,
    LOCK_MEMORY_CLOCKS, /* lowest and highest MHz */
    RESET_MEMORY_CLOCKS,
    SET_COMPUTE_MODE, /* 0 default, 2 prohibited, 3 exclusive process */
    SET_ECC,          /* 0 or 1 */
    RESET_ECC_COUNTS, /* 0 volatile, 1 aggregate */
    SET_ACCOUNTING,   /* 0 or 1 */
    CLEAR_ACCOUNTING,
    SET_MIG,           /* 0 or 1 */
    RESET_LINK_ERRORS, /* the link's number */
    SETTING_COUNT
};

/* In place of a number of MHz for LOCK_GPU_CLOCKS. */
#define CLOCK_TDP (UINT_MAX - 1)
#define CLOCK_UNLIMITED UINT_MAX

struct setting {
    enum setting_id id;
    unsigned values[2];
};
