/* What a GPU's links should carry in one direction, in bytes a second; 0 where there is none, or it is not known. */
#pragma once

#include "model/record.h"

double pcie_capacity(const struct record *gpu);
double nvlink_capacity(const struct record *a, const struct record *b);

/* Whether it has fewer NVLinks up than a GPU of its model. None at all is right for a card without a bridge. */
bool lacks_nvlinks_of(const struct record *gpu, const struct record *sibling);
