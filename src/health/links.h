/* What a GPU's links should carry in one direction, in bytes a second; 0 where there is none, or it is not known. */
#pragma once

#include "model/record.h"

double pcie_capacity(const struct record *gpu);
double nvlink_capacity(const struct record *a, const struct record *b);

bool nvlink_leads_to_switch(const struct record *link);

/* Those that are up at both ends, directly or through switches. */
unsigned nvlinks_between(const struct record *a, const struct record *b);

/* NULL if its NVLinks are as they should be beside the sibling; or words that follow "it has" and precede the sibling.
 */
const char *missing_nvlinks(const struct record *gpu, const struct record *sibling);
