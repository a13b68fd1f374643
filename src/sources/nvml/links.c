/* NVLinks. */

#include "base/number.h"
#include "sources/nvml/convert.h"
#include "sources/nvml/readers.h"

#define LINK_VALUE(what, ...) FIELD_VALUE(NVML_FI_DEV_NVLINK_##what, ITEM_SCOPE, __VA_ARGS__)
#define ERRORS(what, field)                                                                                            \
    CALL("nvmlDeviceGetNvLinkErrorCounter", "diup", INPUTS(NVML_NVLINK_ERROR_DL_##what), OUTPUT(field, C_U64))
#define CAPABILITY(what, field)                                                                                        \
    CALL("nvmlDeviceGetNvLinkCapability", "diup", INPUTS(NVML_NVLINK_CAP_##what), OUTPUT(field))

static const struct binding STATE_BINDINGS[] = {
    CALL("nvmlDeviceGetNvLinkState", "dip", OUTPUT(L_ACTIVE)),
    {0},
};

static const struct binding ACTIVE_LINK_BINDINGS[] = {
    LINK_VALUE(GET_SPEED, L_SPEED, .units = 1e6),
    LINK_VALUE(REMOTE_NVLINK_ID, L_REMOTE_LINK),
    LINK_VALUE(ERROR_DL_REPLAY, L_REPLAYS),
    LINK_VALUE(ERROR_DL_RECOVERY, L_RECOVERIES),
    LINK_VALUE(ERROR_DL_CRC, L_CRC_ERRORS),
    LINK_VALUE(THROUGHPUT_DATA_TX, L_DATA_TX, .units = 1024),
    LINK_VALUE(THROUGHPUT_DATA_RX, L_DATA_RX, .units = 1024),
    LINK_VALUE(THROUGHPUT_RAW_TX, L_RAW_TX, .units = 1024),
    LINK_VALUE(THROUGHPUT_RAW_RX, L_RAW_RX, .units = 1024),
    CALL("nvmlDeviceGetNvLinkRemotePciInfo_v2", "dip",
         OUTPUT(L_REMOTE_BUS_ID, MEMBER(nvml_pci, bus_id), .convert = as_bus_id)),
    CALL("nvmlDeviceGetNvLinkRemoteDeviceType", "dip", OUTPUT(L_REMOTE_TYPE, NAMES("GPU", "NPU", "switch"))),
    CAPABILITY(P2P_SUPPORTED, L_CAN_P2P),
    CAPABILITY(SYSMEM_ACCESS, L_CAN_HOST),
    CAPABILITY(P2P_ATOMICS, L_CAN_P2P_ATOMICS),
    CAPABILITY(SYSMEM_ATOMICS, L_CAN_HOST_ATOMICS),
    CAPABILITY(SLI_BRIDGE, L_CAN_SLI),
    CAPABILITY(VALID, L_CAN_LINK),

    /* For drivers before 525 */
    FIELD_VALUE(NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON, 0, L_SPEED, .units = 1e6),
    ERRORS(REPLAY, L_REPLAYS),
    ERRORS(RECOVERY, L_RECOVERIES),
    ERRORS(CRC_FLIT, L_CRC_ERRORS),
    {0},
};

void read_links(struct target *gpu)
{
    if (!request_has_kind(&gpu->pending, KIND_LINK))
        return;
    target_open_list(gpu, KIND_LINK);
    unsigned count = (unsigned)smaller(record_number(gpu->record, F_LINK_COUNT), MAX_LINKS);
    for (unsigned rows = 0; rows < count;) {
        struct record values = record_new(KIND_LINK);
        struct target link = target_row(gpu, &rows);
        link.item = link.place.row;
        link.record = &values;
        target_put(&link, L_NUMBER, value_number(link.item));
        bindings_read(&link, STATE_BINDINGS);
        if (record_flag(&values, L_ACTIVE))
            bindings_read(&link, ACTIVE_LINK_BINDINGS);
        record_free(&values);
    }
    enum status counted = record_status(gpu->record, F_LINK_COUNT);
    target_close_list(gpu, KIND_LINK, status_is_absent(counted) ? STATUS_OK : counted);
}
