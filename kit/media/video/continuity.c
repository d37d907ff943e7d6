#include "media/video/continuity.h"

#include "base/array.h"

enum { SYNC_BYTE = 0x47, PACKET_BYTES = 188, NULL_PID = 0x1fff, SYNCS_TO_RECOGNISE = 8 };
/* Bits of the header's second, fourth and sixth byte. */
enum { TRANSPORT_ERROR = 0x80 };
enum { HAS_ADAPTATION = 0x20, HAS_PAYLOAD = 0x10, COUNTER = 0x0f };
enum { DISCONTINUITY = 0x80 };

static bool has_syncs(besra_bytes start, size_t offset, size_t stride) {
    for (size_t i = 0; i < SYNCS_TO_RECOGNISE; i++)
        if (offset + i * stride >= start.size || start.data[offset + i * stride] != SYNC_BYTE)
            return false;
    return true;
}

void media_continuity_start(media_continuity *continuity, besra_bytes start) {
    /* Plain, Blu-ray's with a time in front, and DVB's with error correction behind. */
    static const size_t strides[] = {PACKET_BYTES, PACKET_BYTES + 4, PACKET_BYTES + 16};
    for (size_t i = 0; i < sizeof strides / sizeof *strides; i++) {
        /* Backwards, since a byte of Blu-ray's time may look like the sync byte for a while. */
        for (size_t offset = strides[i]; offset-- > 0;) {
            if (!has_syncs(start, offset, strides[i])) continue;
            continuity->stride = (int)strides[i];
            continuity->next = (int64_t)offset;
            return;
        }
    }
}

void media_continuity_free(media_continuity *continuity) { free(continuity->breaks); }

static int pid_of(const uint8_t *header) { return (header[1] << 8 | header[2]) % MEDIA_TS_PIDS; }

static bool follows_on(media_continuity *continuity) {
    const uint8_t *header = continuity->header;
    int pid = pid_of(header);
    if (pid == NULL_PID || !(header[3] & HAS_PAYLOAD)) return true;
    int expected = continuity->counters[pid];
    int counter = header[3] & COUNTER;
    continuity->counters[pid] = (uint8_t)(counter + 1);
    if (header[1] & TRANSPORT_ERROR) return false;
    bool is_announced = (header[3] & HAS_ADAPTATION) && header[4] && (header[5] & DISCONTINUITY);
    return !expected || counter == (expected & COUNTER) || is_announced;
}

besra_status media_continuity_scan(media_continuity *continuity, int64_t position,
                                   besra_bytes bytes, besra_error *error) {
    int64_t end = position + (int64_t)bytes.size;
    if (!continuity->stride || position > continuity->end || end <= continuity->end)
        return BESRA_OK;
    continuity->end = end;
    while (continuity->next < end) {
        uint8_t byte = bytes.data[continuity->next++ - position];
        if (continuity->header_size == 0 && byte != SYNC_BYTE) continue;
        continuity->header[continuity->header_size++] = byte;
        if (continuity->header_size < MEDIA_TS_HEADER_BYTES) continue;
        media_ts_break found = {.pid = pid_of(continuity->header),
                                .position = continuity->next - MEDIA_TS_HEADER_BYTES};
        continuity->header_size = 0;
        continuity->next = found.position + continuity->stride;
        if (follows_on(continuity)) continue;
        continuity->has_had_break = true;
        BESRA_TRY(KIT_APPEND(continuity->breaks, continuity->break_count, found, error));
    }
    return BESRA_OK;
}

int64_t media_continuity_take_break(media_continuity *continuity, int pid, int64_t position) {
    int64_t earliest = -1;
    for (; continuity->breaks_taken < continuity->break_count; continuity->breaks_taken++) {
        media_ts_break next = continuity->breaks[continuity->breaks_taken];
        if (next.position - continuity->stride / 2 > position) return earliest;
        if (next.pid == pid && earliest < 0) earliest = next.position;
    }
    continuity->break_count = 0;
    continuity->breaks_taken = 0;
    return earliest;
}

bool media_continuity_is_cut(const media_continuity *continuity) {
    int64_t packet_end = continuity->next - continuity->stride + PACKET_BYTES;
    return continuity->stride && (continuity->header_size || packet_end > continuity->end);
}
