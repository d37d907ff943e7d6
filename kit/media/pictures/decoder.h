/* What the picture formats share. */
#ifndef MEDIA_DECODER_H
#define MEDIA_DECODER_H

#include <stdio.h>
#include <string.h>

#include "media/picture.h"

/* besra_picture_options, parsed. */
typedef struct {
    enum { MEDIA_RANGE_DECLARED, MEDIA_RANGE_GIVEN, MEDIA_RANGE_AUTO } kind;
    double black, white;
    uint64_t max_pixels;
} media_range;

besra_status media_range_of(const besra_picture_options *options, media_range *range,
                            besra_error *error);
/* For each decoder, as soon as it knows the size. */
static inline besra_status media_check_max_pixels(const media_range *range, uint32_t width,
                                                  uint32_t height, besra_error *error) {
    if (range->max_pixels && (uint64_t)width * height > range->max_pixels)
        return BESRA_FAIL(error, BESRA_ERR_MEMORY,
                          "has %u x %u pixels; expected at most %llu in all. Scale it down", width,
                          height, (unsigned long long)range->max_pixels);
    return media_picture_check_size(width, height, error);
}

/* Gives the upright picture. It may leave pixels to free when it fails. */
typedef besra_status media_decoder(besra_bytes file, const media_range *range,
                                   besra_picture *picture, besra_error *error);
/* The samples have 8 bits and no padding. For JPEG they are RGB. */
typedef besra_status media_encoder(FILE *file, const besra_samples *samples, besra_error *error);
media_decoder media_decode_jpeg, media_decode_png, media_decode_webp;
media_decoder media_decode_bmp, media_decode_gif, media_decode_netpbm;
media_encoder media_encode_jpeg, media_encode_png;

/* Reads the pages or frames of one file in turn. */
typedef struct {
    /* *state must be closed even after a failure. */
    besra_status (*open)(besra_bytes file, void **state, size_t *count, besra_error *error);
    /* *seconds arrives as the page's number, and is changed if the file has times. */
    besra_status (*next)(void *state, const media_range *range, besra_picture *picture,
                         double *seconds, besra_error *error);
    void (*close)(void *state); /* NULL is allowed. */
} media_page_reader;

extern const media_page_reader media_tiff_pages, media_heif_pages, media_webp_frames;

/* ---- From a file's samples to 8-bit RGB ------------------------------------------------------ */

/* How a file's samples stand for light. Zeros: as a display takes them. */
typedef struct {
    enum {
        MEDIA_TRANSFER_DISPLAY,
        MEDIA_TRANSFER_POWER,
        MEDIA_TRANSFER_PQ,
        MEDIA_TRANSFER_HLG
    } kind;
    double gamma; /* For MEDIA_TRANSFER_POWER: light is the sample to this power. */
} media_transfer;

/* Only a gamma near 1 counts. Others are left alone, as the training frameworks' loaders do. */
media_transfer media_transfer_of_gamma(double gamma);
/* From ITU-T H.273's TransferCharacteristics. */
media_transfer media_transfer_of_code(unsigned code);
media_transfer media_transfer_of_icc(besra_bytes profile);

typedef struct {
    besra_samples layout;
    media_transfer transfer;
    uint32_t significant_bits; /* PNG's sBIT; 0 if there is none. */
    uint32_t scaled_from;      /* The file's own white, if its decoder scaled that to 65535. */
} media_samples;

besra_status media_convert_samples(const media_samples *samples, const media_range *range,
                                   besra_picture *picture, besra_error *error);
/* For decoders that write RGB themselves. */
besra_status media_apply_transfer(besra_picture *picture, media_transfer transfer,
                                  besra_error *error);
/* Sets the layout's stride and size, checks the size, and gives zeroed memory to free. */
besra_status media_allocate_samples(besra_samples *layout, uint8_t **memory, besra_error *error);

/* ---- Orientation ----------------------------------------------------------------------------- */

/* `exif` starts at its TIFF header or at "Exif\0\0", or is empty. */
besra_status media_exif_orientation(besra_bytes exif, int *orientation, besra_error *error);

/* ---- Bytes ----------------------------------------------------------------------------------- */

static inline besra_status media_cut_short(const char *format, besra_bytes file,
                                           besra_error *error) {
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "the %s data ends at byte %zu; is the copy complete?", format, file.size);
}

static inline bool media_text_at(besra_bytes file, size_t at, const char *text) {
    return at + strlen(text) <= file.size && memcmp(file.data + at, text, strlen(text)) == 0;
}

/* These give 0 past the end. */
static inline uint32_t media_big_endian_at(besra_bytes file, size_t at, size_t size) {
    uint32_t value = 0;
    for (size_t i = 0; at + size <= file.size && i < size; i++)
        value = value << 8 | file.data[at + i];
    return value;
}

static inline uint32_t media_little_endian_at(besra_bytes file, size_t at, size_t size) {
    uint32_t value = 0;
    for (size_t i = size; at + size <= file.size && i-- > 0;)
        value = value << 8 | file.data[at + i];
    return value;
}

#endif
