#include "history/summary.h"

#include <sys/param.h>

#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "history/observer.h"

/* The histogram is exact for small readings, and keeps the first 14 bits of larger ones. */
enum {
    EXACT_BITS = 14,
    HALF = 1 << (EXACT_BITS - 1),
    BELOW_ZERO = 256,
    PAGE_SIZE = 256,
    PAGE_COUNT = (56 - EXACT_BITS + 2) * HALF / PAGE_SIZE,
    MOST_PAGES = 65536 /* of all histograms together: 128 MiB */
};

const char *const STATISTIC_NAMES[STATISTIC_COUNT] = {"min", "mean", "p95", "max"};

static size_t bin_of(int64_t reading)
{
    uint64_t raised = (uint64_t)MAX(reading + BELOW_ZERO, 0);
    int shift = MAX(64 - __builtin_clzll(raised | 1) - EXACT_BITS, 0);
    return (size_t)shift * HALF + (raised >> shift);
}

static int64_t top_of(size_t bin)
{
    size_t shift = MAX(bin / HALF, 1) - 1;
    return (int64_t)((bin - shift * HALF + 1) << shift) - 1 - BELOW_ZERO;
}

/* A sample whose span is not known counts as the shortest, which matters only where no other has one. */
static void spread_add(struct spread *spread, int64_t reading, int64_t span, size_t *page_count)
{
    double weight = (double)MAX(span, 1);
    size_t bin = bin_of(reading);
    if (!spread->count++)
        *spread = (struct spread){reading, reading, 0, 0, 1, allocate_zeroed(PAGE_COUNT, sizeof *spread->pages)};
    spread->least = MIN(spread->least, reading);
    spread->most = MAX(spread->most, reading);
    spread->sum += (double)reading * weight;
    spread->weight += weight;
    double **page = &spread->pages[bin / PAGE_SIZE];
    if (!*page && *page_count < MOST_PAGES) {
        *page = allocate_zeroed(PAGE_SIZE, sizeof **page);
        ++*page_count;
    }
    if (*page)
        (*page)[bin % PAGE_SIZE] += weight;
    else
        spread->lacks_pages = true;
}

double spread_statistic(const struct spread *spread, enum statistic which)
{
    if (!spread->count || (which == STATISTIC_95TH && spread->lacks_pages))
        return NAN;
    if (which == STATISTIC_MEAN)
        return spread->sum / spread->weight;
    if (which != STATISTIC_95TH)
        return (double)(which == STATISTIC_LEAST ? spread->least : spread->most);
    size_t bin = bin_of(spread->least);
    double seen = 0;
    while (bin < bin_of(spread->most)) {
        const double *page = spread->pages[bin / PAGE_SIZE];
        if (page && 100 * (seen += page[bin % PAGE_SIZE]) >= 95 * spread->weight)
            break;
        bin += page ? 1 : PAGE_SIZE - bin % PAGE_SIZE;
    }
    return (double)MIN(top_of(bin), spread->most);
}

int summary_find(const struct history_summary *summary, const char *host, const struct log_card *card)
{
    for (size_t i = 0; i < summary->count; i++) {
        const struct card_summary *each = &summary->cards[i];
        bool has_uuid = *card->texts[CARD_UUID] && *each->card.texts[CARD_UUID];
        if (is_same_card(&each->card, card) && (has_uuid || text_equal(each->host, host)))
            return (int)i;
    }
    return -1;
}

static struct card_summary *summary_of(struct history_summary *summary, const char *host, const struct log_card *card)
{
    int place = summary_find(summary, host, card);
    if (place < 0 && summary->count == MOST_CARDS) {
        summary->has_too_many_cards = true;
        return NULL;
    }
    if (place < 0) {
        summary->cards = reserve(summary->cards, &summary->capacity, summary->count + 1, sizeof *summary->cards);
        summary->cards[place = (int)summary->count++] = (struct card_summary){*card, .totals = {0, NAN, NAN, NAN, NAN}};
    }
    struct card_summary *found = &summary->cards[place];
    if (*card->texts[CARD_UUID] || !*found->card.texts[CARD_UUID])
        found->card = *card;
    log_text_set(found->host, host);
    return found;
}

static void add_to(double *total, double more)
{
    *total = isnan(*total) ? more : *total + more;
}

struct places {
    int power, load, reasons, capped, hot;
};

/* A sample stands for the time since the one before it. nvidia-smi's logs have shares of time, and no reasons. */
static void add_totals(double *totals, const int64_t *readings, const struct places *of, double seconds)
{
    if (readings[of->power] != NO_READING)
        add_to(&totals[TOTAL_JOULES], metric_value(of->power, readings[of->power]).number * seconds);
    if (readings[of->load] != NO_READING)
        add_to(&totals[TOTAL_IDLE], readings[of->load] ? 0 : seconds);
    if (readings[of->reasons] != NO_READING) {
        add_to(&totals[TOTAL_SLOWED], (uint64_t)readings[of->reasons] & SLOWING_REASONS ? seconds : 0);
        add_to(&totals[TOTAL_CAPPED],
               ((uint64_t)readings[of->reasons] & SLOWING_REASONS) == REASON_BIT(F_REASON_POWER_CAP) ? seconds : 0);
    } else if (readings[of->capped] != NO_READING || readings[of->hot] != NO_READING) {
        double capped = readings[of->hot] > 0 ? 0 : seconds * (double)MAX(readings[of->capped], 0) / 100;
        add_to(&totals[TOTAL_SLOWED], readings[of->hot] > 0 ? seconds : capped);
        add_to(&totals[TOTAL_CAPPED], capped);
    }
}

/* A lost GPU has no readings, and its time is not recorded. */
static void add_sample(struct card_summary *card, const int64_t *readings, const struct places *places, int64_t span,
                       size_t *page_count)
{
    bool has_reading = false;
    for (int metric = 0; metric < METRIC_COUNT; metric++) {
        if (readings[metric] == NO_READING)
            continue;
        spread_add(&card->spreads[metric], readings[metric], span, page_count);
        has_reading = true;
    }
    card->samples += has_reading;
    card->totals[TOTAL_SECONDS] += has_reading ? (double)span / 1000 : 0;
    add_totals(card->totals, readings, places, (double)span / 1000);
}

void summary_add(struct history_summary *summary, const struct chunk *chunk)
{
    const struct places places = {metric_of(F_POWER), metric_of(F_UTIL_GPU), metric_of(F_REASONS),
                                  metric_of(F_VIOLATION_POWER), metric_of(F_VIOLATION_THERMAL)};
    summary->period = chunk_period(chunk, summary->period);
    for (size_t place = 0; place < chunk->card_count && chunk->sample_count; place++) {
        struct card_summary *card = summary_of(summary, chunk->host, &chunk->cards[place]);
        for (size_t sample = 0; card && sample < chunk->sample_count; sample++)
            add_sample(card, chunk_readings(chunk, sample, place), &places, chunk_sample(chunk, sample)[CELL_SPAN],
                       &summary->page_count);
    }
}

void summary_free(struct history_summary *summary)
{
    for (size_t i = 0; i < summary->count; i++) {
        FOR_EACH (spread, summary->cards[i].spreads) {
            for (size_t page = 0; spread->pages && page < PAGE_COUNT; page++)
                free(spread->pages[page]);
            free(spread->pages);
        }
    }
    free(summary->cards);
}
