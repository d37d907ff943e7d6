/* What the picture formats share. */
#ifndef MEDIA_CODEC_H
#define MEDIA_CODEC_H

#include <string.h>

#include "media/image.h"

/* May leave pixels to free even when it fails. `orientation` is EXIF's, 1 to 8. */
typedef bool media_decoder(media_bytes file, media_image *image, int *orientation,
                           besra_error *error);
typedef bool media_encoder(FILE *file, const media_image *image, besra_error *error);
media_decoder media_decode_jpeg, media_decode_png, media_decode_webp, media_decode_bmp;
media_encoder media_encode_jpeg, media_encode_png;

/* Always false. */
bool media_fail(besra_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool media_check_size(uint32_t width, uint32_t height, besra_error *error);

static inline bool media_has_at(media_bytes file, size_t at, const char *text) {
    return at + strlen(text) <= file.size && memcmp(file.data + at, text, strlen(text)) == 0;
}

/* 0 past the end. */
static inline uint32_t media_little_endian(media_bytes file, size_t at, size_t size) {
    uint32_t value = 0;
    for (size_t i = size; at + size <= file.size && i-- > 0;)
        value = value << 8 | file.data[at + i];
    return value;
}

/* From a TIFF header onwards, or from "Exif\0\0" before it. 1 if there is no valid orientation. */
int media_exif_orientation(media_bytes tiff);
bool media_turn_upright(media_image *image, int orientation, besra_error *error);

/* What a JPEG's markers say, without decoding it. */
typedef struct {
    size_t end; /* Just past its last marker; 0 if the file is cut short, or no JPEG. */
    uint32_t width, height;
    bool is_plain;        /* Upright baseline YCbCr in one scan, as every decoder reads alike. */
    bool has_attachments; /* Pictures of its own follow, such as a depth map. */
    /* If it is plain: */
    uint8_t luma_sampling;     /* Blocks across, times 16, plus blocks down. */
    uint32_t restart_interval; /* In units of blocks; 0 for none. */
    const uint8_t *tables[6];  /* Each component's Huffman tables, DC then AC. */
    media_bytes scan;
} media_jpeg_outline;

media_jpeg_outline media_outline_jpeg(media_bytes file);
/* For a plain one. */
bool media_jpeg_scan_is_whole(const media_jpeg_outline *jpeg);

#endif
