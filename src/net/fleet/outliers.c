/* Each GPU against the others of its model. */
#include "accept/document.h"
#include "base/memory.h"
#include "format/json.h"
#include "net/fleet/comparison.h"
#include "net/fleet/lookup.h"

static const struct trait {
    const char *check, *key, *words, *unit;
    double scale;
} TRAITS[] = {
    {"compare.vbios", "vbios", "VBIOS"},
    {"compare.driver", "driver_version", "driver"},
    {"compare.memory", "memory", "memory", " MiB", 0x1p20},
    {"compare.power-limit", "power_limit", "power limit", " W", 1},
    {"compare.link", "pcie_generation", "PCIe generation", "", 1},
    {"compare.link", "pcie_width", "PCIe width", "", 1},
};

static const struct rate {
    enum measure measure;
    const char *words;
    double least_share; /* of the median */
} RATES[] = {
    {MEASURE_COMPUTE, "computing", 0.9},
    {MEASURE_MEMORY, "copying in its memory", 0.9},
    {MEASURE_FROM_HOST, "copying from the host", 0.8},
    {MEASURE_TO_HOST, "copying to the host", 0.8},
    {MEASURE_FROM_PEER, "reading from its worst peer", 0.8},
};

/* One GPU's value, and what it must have in common with those that it is held against. */
struct entry {
    const struct compared_report *report;
    const json_t *gpu;
    char *group, *text;
    double number;
    size_t place;        /* in the order of the reports */
    size_t peers, alike; /* in its group, and of those with its text; itself included */
    const char *usual;   /* the commonest text of the group other than its own */
    size_t usual_count;
    double median;
};

struct entries {
    struct entry *items;
    size_t count;
};

static void free_entries(struct entries *entries)
{
    for (size_t i = 0; i < entries->count; i++) {
        free(entries->items[i].group);
        free(entries->items[i].text);
    }
    free(entries->items);
}

static void describe_trait(struct entry *entry, const void *rule)
{
    const struct trait *trait = rule;
    double number = number_in(entry->gpu, trait->key);
    if (trait->unit && number > 0)
        entry->text = text_format("%.7g%s", floor(number / trait->scale), trait->unit);
    else if (*text_in(entry->gpu, trait->key))
        entry->text = text_format("%.100s", text_in(entry->gpu, trait->key));
    else
        return;
    entry->group = text_copy(text_in(entry->gpu, "name"));
}

/* A rate depends on the kernel that made it, and on the size of the copies, which a brief run cuts. */
static void describe_rate(struct entry *entry, const void *rule)
{
    const struct rate *rate = rule;
    const json_t *load = json_object_get(entry->gpu, "load");
    const json_t *figures = json_object_get(entry->gpu, "figures");
    entry->number = number_in(json_object_get(figures, MEASURES[rate->measure].key), "measured");
    if (!(entry->number > 0))
        return;
    bool is_compute = rate->measure == MEASURE_COMPUTE;
    entry->text = text_copy("");
    entry->group =
        text_format("%s\n%d\n%s\n%s\n%s", text_in(entry->gpu, "name"),
                    json_is_true(json_object_get(entry->report->document, "brief")), text_in(load, "backend"),
                    is_compute ? text_in(load, "precision") : "", is_compute ? text_in(load, "kernel") : "");
}

static int by_value(const void *first, const void *second)
{
    const struct entry *a = first;
    const struct entry *b = second;
    int order = strcmp(a->group, b->group);
    order = order ? order : strcmp(a->text, b->text);
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

static int by_place(const void *first, const void *second)
{
    const struct entry *a = first;
    const struct entry *b = second;
    return (a->place > b->place) - (a->place < b->place);
}

/* The group is sorted by value. Of two middle rates the faster is the median, so that one of a pair can be slow. */
static void survey_group(struct entry *group, size_t count)
{
    const struct entry none = {0};
    const struct entry *commonest = &none;
    const struct entry *second = &none;
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && text_equal(group[end].text, group[start].text))
            end++;
        for (size_t i = start; i < end; i++)
            group[i].alike = end - start;
        if (end - start > commonest->alike) {
            second = commonest;
            commonest = &group[start];
        } else if (end - start > second->alike) {
            second = &group[start];
        }
    }
    for (struct entry *entry = group; entry < group + count; entry++) {
        const struct entry *rival = commonest->text && text_equal(entry->text, commonest->text) ? second : commonest;
        entry->usual = rival->text;
        entry->usual_count = rival->alike;
        entry->peers = count;
        entry->median = group[count / 2].number;
    }
}

static struct entries survey(struct comparison *comparison, void (*describe)(struct entry *, const void *),
                             const void *rule)
{
    struct entry *items = allocate_zeroed(comparison->gpus + 1, sizeof *items);
    size_t count = 0;
    FOR_EACH_REPORT (report, comparison) {
        const json_t *gpus = json_object_get(report->document, "gpus");
        for (size_t i = 0; i < json_array_size(gpus); i++) {
            struct entry entry = {report, json_array_get(gpus, i), .place = count};
            if (*text_in(entry.gpu, "name"))
                describe(&entry, rule);
            if (entry.group)
                items[count++] = entry;
        }
    }
    qsort(items, count, sizeof *items, by_value);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && text_equal(items[end].group, items[start].group))
            end++;
        survey_group(items + start, end - start);
    }
    qsort(items, count, sizeof *items, by_place);
    return (struct entries){items, count};
}

static void find_odd(struct comparison *comparison, const struct trait *trait)
{
    struct entries entries = survey(comparison, describe_trait, trait);
    for (const struct entry *entry = entries.items; entry < entries.items + entries.count; entry++)
        if (entry->usual && entry->usual_count >= entry->alike)
            comparison_remark(comparison, entry->report, entry->gpu, trait->check, LEVEL_WARN,
                              text_format("%s %s, against %s on %zu of %zu %.100s", trait->words, entry->text,
                                          entry->usual, entry->usual_count, entry->peers, text_in(entry->gpu, "name")));
    free_entries(&entries);
}

static void find_slow(struct comparison *comparison, const struct rate *rate)
{
    struct entries entries = survey(comparison, describe_rate, rate);
    for (const struct entry *entry = entries.items; entry < entries.items + entries.count; entry++)
        if (entry->number < rate->least_share * entry->median)
            comparison_remark(comparison, entry->report, entry->gpu, "compare.slow", LEVEL_WARN,
                              text_format("%s at %.4g %s, %.0f%% under the median of %.4g among %zu %.100s",
                                          rate->words, entry->number, MEASURES[rate->measure].unit,
                                          100 * (1 - entry->number / entry->median), entry->median, entry->peers,
                                          text_in(entry->gpu, "name")));
    free_entries(&entries);
}

void comparison_find_outliers(struct comparison *comparison)
{
    FOR_EACH (rate, RATES)
        find_slow(comparison, rate);
    FOR_EACH (trait, TRAITS)
        find_odd(comparison, trait);
}
