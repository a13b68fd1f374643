/* Each setting's option: how its value is spelt, and which values suit a GPU. */
#pragma once

#include "cli/command.h"

/* Each setting's option has the setting's own number. */
enum {
    FIRST_OTHER = RESET_LINK_ERRORS,
    ID = FIRST_OTHER,
    FILENAME,
    DRY_RUN,
    ERROR_ON_WARNING,
    OPTION_COUNT
};

extern const struct option SETTING_OPTIONS[OPTION_COUNT];

/* The setting that the command line asks for. */
struct wish {
    const struct rule *rule;
    char option[8];
    struct setting setting;
    char value[64]; /* in words */
};

struct rule {
    const char *action; /* the value follows */
    enum field_id current[2];
    const char *const *choices;
    bool (*parse)(const char *text, struct wish *wish, struct error *error); /* if there are no choices */
    const enum field_id *limits;
    bool (*check)(const struct wish *wish, const struct record *gpu, struct error *error);
    bool skips_if_same;
    bool lasts_while_loaded; /* the driver forgets it when it lets go of an idle GPU */
    const char *remark;
};

bool parse_wish(const char **values, struct wish *wish, struct error *error);
