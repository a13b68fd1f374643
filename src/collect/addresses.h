#pragma once

#include "collect/driver.h"

/*
 * NVML has no address for a GPU that it cannot open. If the bus has just as many cards that no other GPU accounts for,
 * they are those, in order.
 */
void find_addresses_of_faulty(struct driver *nvidia, const struct snapshot *among);
