/* Choosing devices as -i does: a comma-separated list of indexes, ranges, UUIDs, serials and bus ids. */
#pragma once

#include "model/request.h"
#include "model/snapshot.h"

/* Checks the list's form, and asks for the identities that matching it takes. Indexes need none. */
bool selection_prepare(const char *ids, struct request *identities, struct error *error);

bool selection_has_index(const char *ids);

/* Whether every entry has found the one device that it can mean, so that no more need be asked who they are. */
bool selection_is_settled(const char *ids, const struct snapshot *machine);

/* Marks, by their positions, the devices that one entry of a list means. It marks some even if it fails. */
bool selection_mark(const char *id, const struct snapshot *machine, bool *marks, struct error *error);

/* Makes `chosen` a view of the machine that shares its records and has only the listed devices, in index order. */
bool selection_apply(const char *ids, const struct snapshot *machine, struct snapshot *chosen, struct error *error);
