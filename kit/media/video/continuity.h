/* Finds where an MPEG transport stream has lost packets, by their continuity counters (ISO/IEC
 * 13818-1, 2.4.3.3). FFmpeg sees the same, but before version 6.1 tells only its log. */
#ifndef MEDIA_CONTINUITY_H
#define MEDIA_CONTINUITY_H

#include "base/file.h"

enum { MEDIA_TS_PIDS = 1 << 13, MEDIA_TS_HEADER_BYTES = 6, MEDIA_TS_SNIFF_BYTES = 2048 };

typedef struct {
    int pid;
    int64_t position; /* Of the packet after the break. */
} media_ts_break;

/* Start from zeros. */
typedef struct {
    int stride;   /* From one packet to the next; 0 if it is no transport stream. */
    int64_t next; /* The position of the next byte to look at. */
    int64_t end;  /* How far the bytes were seen without a gap. */
    uint8_t header[MEDIA_TS_HEADER_BYTES];
    size_t header_size;
    uint8_t counters[MEDIA_TS_PIDS]; /* One more than the last; 0 for none yet. */
    media_ts_break *breaks;
    size_t break_count, breaks_taken;
    bool has_had_break; /* Of any PID. */
} media_continuity;

/* Given the first MEDIA_TS_SNIFF_BYTES of any file. */
void media_continuity_start(media_continuity *continuity, besra_bytes start);
void media_continuity_free(media_continuity *continuity);
/* Given all bytes that are read, in any order and any number of times. */
besra_status media_continuity_scan(media_continuity *continuity, int64_t position,
                                   besra_bytes bytes, besra_error *error);
/* The position of the earliest break of a PID up to a packet's position, or -1. All breaks up to
 * there are then forgotten. */
int64_t media_continuity_take_break(media_continuity *continuity, int pid, int64_t position);
/* Whether the bytes ended inside a packet. */
bool media_continuity_is_cut(const media_continuity *continuity);

#endif
