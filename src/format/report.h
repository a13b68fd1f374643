/* The report that -q prints, as text or XML, and reading either back. */
#pragma once

#include <stdio.h>

#include "model/request.h"
#include "model/snapshot.h"

struct report {
    unsigned sections; /* a bit for each that -d chose, or 0 for the usual ones */
    bool is_xml;
    bool is_of_units; /* -u */
};

bool report_parse_sections(const char *names, unsigned *sections, struct error *error);

/* The layout depends on each GPU's architecture, so F_ARCHITECTURE must have been read. */
void report_request(const struct report *report, const struct snapshot *snapshot, struct request *request);

void report_write(FILE *out, const struct report *report, const struct snapshot *snapshot);

/* These read the layouts of drivers 430 to 610, and cut up the text. */
bool report_read_text(char *text, struct snapshot *snapshot, struct error *error);
bool report_read_xml(char *text, struct snapshot *snapshot, struct error *error);
