#include "format/links.h"

#include "format/cell.h"
#include "format/listing.h"

/* Each follows "Link N". */
struct line {
    const char *label;
    enum field_id field;
};

#define LINES(...) ((const struct line[]){__VA_ARGS__, {0}})

static const struct line *const VIEWS[LINK_VIEW_COUNT] = {
    [VIEW_STATUS] = LINES({": ", L_SPEED}),
    [VIEW_CAPABILITIES] = LINES(
        {", P2P is supported: ", L_CAN_P2P}, {", Access to system memory supported: ", L_CAN_HOST},
        {", P2P atomics supported: ", L_CAN_P2P_ATOMICS}, {", System memory atomics supported: ", L_CAN_HOST_ATOMICS},
        {", SLI is supported: ", L_CAN_SLI}, {", Link is supported: ", L_CAN_LINK}),
    [VIEW_ERRORS] = LINES({": Replay Errors: ", L_REPLAYS}, {": Recovery Errors: ", L_RECOVERIES},
                          {": CRC Errors: ", L_CRC_ERRORS}),
    [VIEW_REMOTE_ADDRESS] = LINES({": ", L_REMOTE_BUS_ID}),
    [VIEW_REMOTE_LINK] = LINES({": Remote Device ", L_REMOTE_BUS_ID}),
    [VIEW_DATA_TRAFFIC] = LINES({": Data Tx: ", L_DATA_TX}, {": Data Rx: ", L_DATA_RX}),
    [VIEW_RAW_TRAFFIC] = LINES({": Raw Tx: ", L_RAW_TX}, {": Raw Rx: ", L_RAW_RX}),
};

void links_request(enum link_view view, struct request *request)
{
    request_add_list(
        request, FIELD_LIST(F_NAME, F_UUID, L_NUMBER, L_ACTIVE, view == VIEW_REMOTE_LINK ? L_REMOTE_LINK : NO_FIELD));
    for (const struct line *line = VIEWS[view]; line->label; line++)
        request_add(request, line->field);
}

bool link_is_chosen(const struct record *row, const void *link)
{
    int chosen = *(const int *)link;
    return chosen == ALL_LINKS || record_number(row, L_NUMBER) == chosen;
}

bool link_state_is_unknown(const struct record *row)
{
    return !record_has(row, L_ACTIVE) && !status_is_absent(record_status(row, L_ACTIVE));
}

static struct cell link_cell(const struct record *row, enum field_id id)
{
    if (record_has(row, id) && id == L_SPEED)
        return cell_printf("%g GB/s", record_number(row, id) / 1e9);
    if (record_has(row, id) && field_type(id)->storage == STORED_FLAG)
        return cell_of_text(record_flag(row, id) ? "true" : "false");
    return cell_with_unit(FIELDS[id].type, record_get(row, id));
}

static void write_link(FILE *out, enum link_view view, const struct record *row)
{
    struct cell number = cell_of(row, L_NUMBER);
    if (!record_flag(row, L_ACTIVE)) {
        if (link_state_is_unknown(row))
            fprintf(out, "\t Link %s: %s\n", number.text, cell_of(row, L_ACTIVE).text);
        else if (view == VIEW_STATUS)
            fprintf(out, "\t Link %s: <inactive>\n", number.text);
        return;
    }
    for (const struct line *line = VIEWS[view]; line->label; line++) {
        fprintf(out, "\t Link %s%s%s", number.text, line->label, link_cell(row, line->field).text);
        if (view == VIEW_REMOTE_LINK)
            fprintf(out, ": Link %s", cell_of(row, L_REMOTE_LINK).text);
        fputc('\n', out);
    }
    if (view == VIEW_ERRORS)
        fputc('\n', out);
}

void links_write(FILE *out, enum link_view view, int link, const struct snapshot *snapshot)
{
    FOR_EACH_DEVICE (device, snapshot) {
        const struct list *links = record_list(&device->record, KIND_LINK);
        if (links->count)
            listing_write_gpu(out, device);
        FOR_EACH_ROW (row, links)
            if (link_is_chosen(row, &link))
                write_link(out, view, row);
    }
}
