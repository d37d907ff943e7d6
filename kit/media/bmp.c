/* Windows bitmaps: palettes, run lengths and bit fields. Alpha is dropped. */
#include "media/codec.h"

enum { FILE_HEADER = 14, CORE_HEADER = 12, INFO_HEADER = 40 };
enum { PLAIN, RUNS_OF_8, RUNS_OF_4, BIT_FIELDS, ALPHA_BIT_FIELDS = 6 };

typedef struct {
    media_bytes file;
    size_t start;
    uint32_t width, height, depth, packing, masks[3];
    bool is_top_down;
    uint8_t palette[256][3];
} bitmap;

static bool ends_early(const bitmap *b, besra_error *error) {
    return media_fail(error, "the BMP data ends at byte %zu; is the copy complete?", b->file.size);
}

static bool is_supported(const bitmap *b) {
    if (b->packing == RUNS_OF_8 || b->packing == RUNS_OF_4) return b->depth == 8 / b->packing;
    if (b->packing == BIT_FIELDS || b->packing == ALPHA_BIT_FIELDS)
        return (b->depth == 16 || b->depth == 32) && b->masks[0] && b->masks[1] && b->masks[2];
    return b->packing == PLAIN &&
           (b->depth == 1 || b->depth == 4 || (b->depth % 8 == 0 && b->depth - 8 <= 24));
}

static bool read_header(bitmap *b, besra_error *error) {
    size_t header = media_little_endian(b->file, FILE_HEADER, 4),
           field = header == CORE_HEADER ? 2 : 4;
    b->start = media_little_endian(b->file, 10, 4);
    if (FILE_HEADER + header > b->file.size || b->start > b->file.size) return ends_early(b, error);
    if (b->start < FILE_HEADER + header) return media_fail(error, "the BMP header is damaged");
    b->width = media_little_endian(b->file, 18, field);
    b->height = media_little_endian(b->file, 18 + field, field);
    b->is_top_down = b->height > INT32_MAX;
    if (b->is_top_down) b->height = 0 - b->height;
    b->depth = media_little_endian(b->file, 20 + 2 * field, 2);
    b->packing = header < INFO_HEADER ? PLAIN : media_little_endian(b->file, 30, 4);
    for (size_t c = 0; c < 3; c++)
        b->masks[c] = b->packing != PLAIN
                          ? media_little_endian(b->file, FILE_HEADER + INFO_HEADER + 4 * c, 4)
                      : b->depth == 16 ? 0x7c00u >> 5 * c
                                       : 0xff0000u >> 8 * c;
    size_t entry = header == CORE_HEADER ? 3 : 4;
    for (size_t i = 0, at = FILE_HEADER + header; i < 256 && at + entry <= b->start;
         i++, at += entry)
        for (size_t c = 0; c < 3; c++) b->palette[i][c] = b->file.data[at + 2 - c];
    return is_supported(b) ||
           media_fail(
               error,
               "is a BMP of %u bits with compression %u, which is not read; convert it to PNG",
               b->depth, b->packing);
}

static uint8_t *row_of(const bitmap *b, const media_image *image, size_t y) {
    return image->pixels + (b->is_top_down ? y : b->height - 1 - y) * b->width * 3;
}

static size_t index_at(const uint8_t *row, size_t x, uint32_t depth) {
    return (size_t)row[x * depth / 8] >> (8 - depth - x * depth % 8) & ((1u << depth) - 1);
}

static uint8_t channel_of(uint32_t pixel, uint32_t mask) {
    int shift = __builtin_ctz(mask);
    uint64_t value = (pixel & mask) >> shift, most = mask >> shift;
    return (uint8_t)(most == 255 ? value : (value * 255 + most / 2) / most);
}

static bool read_rows(const bitmap *b, media_image *image, besra_error *error) {
    size_t bits = (size_t)b->width * b->depth, stride = (bits + 31) / 32 * 4, bytes = b->depth / 8;
    if (stride * (b->height - 1) + (bits + 7) / 8 > b->file.size - b->start)
        return ends_early(b, error);
    if (!media_image_allocate(image, b->width, b->height, error)) return false;
    for (size_t y = 0; y < b->height; y++) {
        size_t from = b->start + y * stride;
        uint8_t *to = row_of(b, image, y);
        for (size_t x = 0; x < b->width && b->depth <= 8; x++)
            memcpy(to + x * 3, b->palette[index_at(b->file.data + from, x, b->depth)], 3);
        for (size_t x = 0; x < b->width && b->depth > 8; x++) {
            uint32_t pixel = media_little_endian(b->file, from + x * bytes, bytes);
            for (size_t c = 0; c < 3; c++) to[x * 3 + c] = channel_of(pixel, b->masks[c]);
        }
    }
    return true;
}

static bool read_runs(const bitmap *b, media_image *image, besra_error *error) {
    enum { END_OF_ROW, END_OF_PICTURE, JUMP };
    if (!media_image_allocate(image, b->width, b->height, error)) return false;
    for (size_t i = 0; i < (size_t)b->width * b->height; i++)
        memcpy(image->pixels + i * 3, b->palette[0], 3);
    for (size_t at = b->start, x = 0, y = 0; y < b->height;) {
        if (at + 2 > b->file.size) return ends_early(b, error);
        const uint8_t *code = b->file.data + at;
        size_t repeats = code[0], literals = !repeats && code[1] > JUMP ? code[1] : 0;
        at += 2 + (!repeats && code[1] == JUMP ? 2 : (literals * b->depth + 15) / 16 * 2);
        if (at > b->file.size) return ends_early(b, error);
        for (size_t i = 0; i < repeats + literals && x < b->width; i++, x++) {
            size_t index = repeats ? index_at(code + 1, i % (8 / b->depth), b->depth)
                                   : index_at(code + 2, i, b->depth);
            memcpy(row_of(b, image, y) + x * 3, b->palette[index], 3);
        }
        if (!repeats && code[1] == END_OF_PICTURE) break;
        if (!repeats && code[1] == END_OF_ROW) x = 0, y++;
        if (!repeats && code[1] == JUMP) x += code[2], y += code[3];
    }
    return true;
}

bool media_decode_bmp(media_bytes file, media_image *image, int *orientation, besra_error *error) {
    bitmap b = {file};
    *orientation = 1;
    if (!read_header(&b, error) || !media_check_size(b.width, b.height, error)) return false;
    return (b.packing == RUNS_OF_8 || b.packing == RUNS_OF_4 ? read_runs : read_rows)(&b, image,
                                                                                      error);
}
