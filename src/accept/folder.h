/* Where the reports go. */
#pragma once

#include "accept/accept.h"

enum report_kind {
    REPORT_PAGE,
    REPORT_JSON,
    REPORT_KIND_COUNT
};

/* Makes the folder if it is missing, and tries whether a file can be written in it. */
bool folder_prepare(const char *folder, struct error *error);

/* Writes both reports under a name that no file has yet. The caller frees the paths; one not written is NULL. */
bool folder_write_reports(const char *folder, const struct acceptance *acceptance, char *paths[REPORT_KIND_COUNT],
                          struct error *error);
