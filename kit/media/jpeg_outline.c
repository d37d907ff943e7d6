#include "media/codec.h"

enum {
    BASELINE = 0xc0,
    HUFFMAN_TABLE = 0xc4,
    FIRST_RESTART = 0xd0,
    LAST_RESTART = 0xd7,
    END_OF_IMAGE = 0xd9,
    SCAN = 0xda,
    RESTART_INTERVAL = 0xdd,
    EXIF = 0xe1,
    MULTI_PICTURE = 0xe2,
    ADOBE = 0xee
};

static uint32_t two_bytes(const uint8_t *at) { return (uint32_t)at[0] << 8 | at[1]; }

/* 8 bits, three components numbered as JFIF does, and chroma at 4:4:4, 4:2:2 or 4:2:0. */
static bool is_plain_frame(media_bytes header) {
    const uint8_t *h = header.data;
    return header.size == 15 && h[0] == 8 && h[5] == 3 && h[6] == 1 && h[9] == 2 && h[12] == 3 &&
           (h[7] == 0x11 || h[7] == 0x21 || h[7] == 0x22) && h[10] == 0x11 && h[13] == 0x11;
}

/* The place of the next marker's code, past any coded data; or the file's size. */
static size_t next_marker(media_bytes file, size_t at) {
    for (const uint8_t *found;
         at < file.size && (found = memchr(file.data + at, 0xff, file.size - at - 1));) {
        at = (size_t)(found - file.data) + 1;
        uint8_t code = file.data[at];
        if (code != 0 && code != 0xff && (code < FIRST_RESTART || code > LAST_RESTART)) return at;
    }
    return file.size;
}

enum { TABLE_IDS = 4, CODE_LENGTHS = 16 };
typedef const uint8_t *table_set[2][TABLE_IDS];

static void note_tables(media_bytes body, table_set tables) {
    for (size_t at = 0, size; at + 1 + CODE_LENGTHS <= body.size; at += size) {
        const uint8_t *table = body.data + at;
        size = 1 + CODE_LENGTHS;
        for (size_t i = 1; i <= CODE_LENGTHS; i++) size += table[i];
        if (at + size <= body.size && *table >> 4 < 2 && (*table & 15) < TABLE_IDS)
            tables[*table >> 4][*table & 15] = table + 1;
    }
}

/* All three components, in order, with all their coefficients. */
static bool is_plain_scan(media_bytes header, table_set tables, media_jpeg_outline *outline) {
    if (header.size != 10 || header.data[0] != 3 ||
        memcmp(header.data + 7, (uint8_t[]){0, 63, 0}, 3) != 0)
        return false;
    for (size_t c = 0; c < 3; c++) {
        uint8_t dc = header.data[2 + 2 * c] >> 4, ac = header.data[2 + 2 * c] & 15;
        if (header.data[1 + 2 * c] != c + 1 || dc >= TABLE_IDS || ac >= TABLE_IDS) return false;
        outline->tables[2 * c] = tables[0][dc], outline->tables[2 * c + 1] = tables[1][ac];
    }
    return true;
}

media_jpeg_outline media_outline_jpeg(media_bytes file) {
    media_jpeg_outline outline = {0};
    if (!media_has_at(file, 0, "\xff\xd8\xff")) return outline;
    table_set tables = {0};
    bool is_unusual = false;
    int scans = 0;
    for (size_t at = 2; (at = next_marker(file, at)) < file.size;) {
        uint8_t code = file.data[at++];
        if (code == END_OF_IMAGE) {
            outline.end = at;
            outline.is_plain = outline.width && outline.height && scans == 1 && !is_unusual;
            break;
        }
        size_t length = at + 2 <= file.size ? two_bytes(file.data + at) : 0;
        if (length < 2 || length > file.size - at) break;
        media_bytes body = {file.data + at + 2, length - 2};
        at += length;
        if (code == HUFFMAN_TABLE) note_tables(body, tables);
        if (code == RESTART_INTERVAL && body.size == 2)
            outline.restart_interval = two_bytes(body.data);
        if (code == SCAN) scans++, outline.scan = (media_bytes){file.data + at, file.size - at};
        is_unusual |= code == SCAN && !is_plain_scan(body, tables, &outline);
        outline.has_attachments |= code == MULTI_PICTURE && media_has_at(body, 0, "MPF");
        is_unusual |=
            code == EXIF && media_has_at(body, 0, "Exif") && media_exif_orientation(body) != 1;
        is_unusual |= code == ADOBE && media_little_endian(body, 11, 1) != 1; /* Not YCbCr. */
        if (code != BASELINE || !is_plain_frame(body)) continue;
        outline.height = two_bytes(body.data + 1), outline.width = two_bytes(body.data + 3);
        outline.luma_sampling = body.data[7];
    }
    return outline;
}
