#include "history/period.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"

enum {
    SECOND = 1,
    MINUTE = 60,
    DAY = 86400
};

static const struct form {
    const char *pattern;
    int length; /* in seconds */
    bool has_date;
} FORMS[] = {
    {"%T", SECOND},          {"%R", MINUTE},
    {"%F %T", SECOND, true}, {"%FT%T", SECOND, true},
    {"%F %R", MINUTE, true}, {"%FT%R", MINUTE, true},
    {"%F", DAY, true},       {"%Y/%m/%d %T", SECOND, true},
    {"%Y/%m/%d", DAY, true}, {"%Y%m%d %T", SECOND, true},
    {"%Y%m%d", DAY, true},
};

static const struct {
    const char *names;
    double seconds;
} UNITS[] = {{"s", 1}, {"m|min", 60}, {"h", 3600}, {"d", DAY}};

struct moment {
    struct period span; /* ALL_TIME if it was not given */
    bool has_date;
};

static bool parse_ago(const char *text, struct moment *moment)
{
    AUTO_FREE char *digits = text_format("%.*s", (int)strspn(text, "0123456789."), text);
    double count;
    FOR_EACH (unit, UNITS) {
        if (text_is_one_of(text + strlen(digits), unit->names) && text_to_number(digits, &count)) {
            int64_t time = (int64_t)(1000 * larger(clock_wall() - count * unit->seconds, 0));
            *moment = (struct moment){{time, time}, true};
            return true;
        }
    }
    return false;
}

/* Seconds may have a fraction, and a Z makes it UTC, as in JSON. */
static bool parse_form(const char *text, const struct form *form, int64_t midday, struct moment *moment)
{
    struct tm parts = {0};
    localtime_r(&(time_t){midday / 1000}, &parts);
    parts = (struct tm){.tm_mday = parts.tm_mday, .tm_mon = parts.tm_mon, .tm_year = parts.tm_year, .tm_isdst = -1};
    char *rest = strptime(text, form->pattern, &parts);
    size_t decimals = rest && *rest == '.' && form->length == SECOND ? strspn(rest + 1, "0123456789") : 0;
    const char *zone = decimals ? rest + 1 + decimals : rest;
    if (!zone || parts.tm_year < 70 || (*zone && !text_is_one_of(zone, "Z")))
        return false;
    time_t (*convert)(struct tm *) = *zone ? timegm : mktime;
    struct tm next_day = parts;
    int day = next_day.tm_mday++;
    int64_t begin = 1000 * (int64_t)convert(&parts) + (decimals ? (int64_t)rounded(1000 * strtod(rest, NULL)) : 0);
    int64_t after = form->length == DAY ? 1000 * (int64_t)convert(&next_day) : begin + 1000 * (int64_t)form->length;
    *moment = (struct moment){{begin, decimals ? begin : after - 1}, form->has_date};
    return parts.tm_mday == day;
}

static bool parse_moment(const char *option, const char *given, int64_t midday, struct moment *moment,
                         struct error *error)
{
    AUTO_FREE char *copy = text_copy(given ? given : "0");
    const char *text = text_trim(copy);
    *moment = (struct moment){ALL_TIME};
    if (text_equal(text, "0") || parse_ago(text, moment))
        return true;
    FOR_EACH (form, FORMS)
        if (parse_form(text, form, midday, moment))
            return true;
    return fail(error, EXIT_USAGE,
                "%s takes HH:MM:SS, YYYY-MM-DD with or without a time, an age such as 2h, or 0; not \"%.100s\"", option,
                text);
}

bool period_parse(const char *begin, const char *end, int64_t midday, struct period *period, struct error *error)
{
    struct moment first;
    struct moment last;
    if (!parse_moment("-b", begin, midday, &first, error) ||
        !parse_moment("-e", end, first.has_date ? first.span.begin : midday, &last, error) ||
        (last.has_date && !first.has_date && !parse_moment("-b", begin, last.span.begin, &first, error)))
        return false;
    *period = (struct period){first.span.begin, last.span.end};
    return period->begin <= period->end || fail(error, EXIT_USAGE, "the range is reversed: -b %.50s is after -e %.50s",
                                                begin ? begin : "0", end ? end : "0");
}
