/* Checking a JPEG's coded data without decoding it. */
#ifndef MEDIA_JPEG_SCAN_H
#define MEDIA_JPEG_SCAN_H

#include "base/file.h"

enum { MEDIA_JPEG_MAX_BLOCKS = 10, MEDIA_JPEG_TABLE_IDS = 4 };

/* A sequential scan with Huffman codes. An MCU is the minimum coded unit of ITU-T T.81. */
typedef struct {
    besra_bytes data; /* From its coded data to the end of the file. */
    size_t mcu_count;
    size_t restart_interval; /* In MCUs; 0 for none. */
    /* As in a DHT segment: the counts of the 16 code lengths, then the symbols. */
    const uint8_t *dc_tables[MEDIA_JPEG_TABLE_IDS], *ac_tables[MEDIA_JPEG_TABLE_IDS];
    size_t block_count; /* In one MCU. */
    struct {
        uint8_t dc_table, ac_table;
    } blocks[MEDIA_JPEG_MAX_BLOCKS];
} media_jpeg_scan;

typedef enum {
    MEDIA_SCAN_DAMAGED, /* Also if memory ran out. */
    MEDIA_SCAN_SOUND,   /* But stray bytes follow its data, or no end marker does. */
    MEDIA_SCAN_EXACT
} media_scan_verdict;

/* For an exact scan, *size gets its bytes up to and with the end marker. */
media_scan_verdict media_jpeg_check_scan(const media_jpeg_scan *scan, size_t *size);
/* Whether there are as many zeros in a row as a lost disk sector leaves. It reads few bytes. */
bool media_jpeg_has_zero_run(besra_bytes data);
/* Only tables that were fitted to a flat picture spell its blocks with zeros alone. */
bool media_jpeg_may_have_zero_run(const media_jpeg_scan *scan);

#endif
