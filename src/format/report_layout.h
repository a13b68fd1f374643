/* Which nodes of the tree a report has. */
#pragma once

#include "format/report.h"
#include "format/report_tree.h"

extern const char *const SECTION_NAMES[SECTION_COUNT]; /* as -d takes them */

/* For the nodes directly under a GPU. */
bool layout_has_section(const struct report *report, const struct node *node);

bool layout_has_variant(const struct record *gpu, enum variant variant);
