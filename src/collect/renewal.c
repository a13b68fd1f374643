#include "collect/renewal.h"

#include "base/clock.h"
#include "base/number.h"
#include "base/text.h"
#include "model/vendor.h"

static const double FIRST_PAUSE = 1;

bool retry_is_due(struct retry *retry, double longest_pause)
{
    if (clock_steady() < retry->due)
        return false;
    retry->pause = smaller(larger(2 * retry->pause, FIRST_PAUSE), longest_pause);
    retry->due = clock_steady() + retry->pause;
    return true;
}

const char *why_lost(const struct device *device, bool has_reading)
{
    if (device_is_faulty(device))
        return device->fault.error.message;
    enum status failure = record_failure(&device->record);
    return failure == STATUS_LOST || failure == STATUS_NEEDS_RESET || (failure != STATUS_OK && !has_reading)
               ? STATUS_WORDS[failure].phrase
               : NULL;
}

bool renewal_is_due(struct retry *retry, const struct snapshot *machine, bool is_awaited)
{
    FOR_EACH_ROW (warning, record_list(&machine->host, KIND_WARNING))
        is_awaited |= record_number(warning, W_EXIT_CODE) && text_equal(record_text(warning, W_SOURCE), VENDOR_NVIDIA);
    if (!is_awaited)
        *retry = (struct retry){0};
    return is_awaited && retry_is_due(retry, LONGEST_RENEWAL_PAUSE);
}

static void read_xids(struct collector *collector, struct xid_taker taker)
{
    struct request request = {0};
    request_add_list(&request, taker.identities);
    request_add(&request, F_XIDS);
    collector_read(collector, &request);
    taker.take(collector_snapshot(collector), taker.context);
}

void renewal_hand_over(struct collector **collector, struct collector *renewed, struct xid_taker taker)
{
    if (*collector) {
        read_xids(renewed, taker);
        read_xids(*collector, taker);
        collector_close(*collector);
    }
    *collector = renewed;
}
