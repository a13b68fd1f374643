/* The scrolling columns of dmon and pmon. */
#pragma once

#include <stdio.h>

#include "model/request.h"
#include "model/snapshot.h"

enum {
    MOST_MONITOR_COLUMNS = 32
};

#define ALL_MONITOR_LETTERS "pucvmet"

struct monitor_column {
    char group;
    const char *heading, *unit;
    enum field_id field;
    double per_unit;          /* if not 0, the value is divided by it and rounded down */
    int heading_width, width; /* if not the usual */
};

struct monitor {
    bool is_of_processes;
    bool has_date, has_time;
    bool is_replay; /* its time is a column narrower */
    bool is_csv, omits_header, omits_units;
    const struct monitor_column *columns[MOST_MONITOR_COLUMNS];
    size_t column_count;
    unsigned long rows; /* written so far */
};

/* Chooses the columns by the letters of -s, in their order. */
bool monitor_select(struct monitor *monitor, const char *letters, struct error *error);

void monitor_request(const struct monitor *monitor, struct request *request);

/* Counts a row, and writes the header before it if that is due. */
void monitor_start_row(FILE *out, struct monitor *monitor);

void monitor_write(FILE *out, struct monitor *monitor, const struct snapshot *snapshot);
