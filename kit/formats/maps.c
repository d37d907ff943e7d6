/* A record's map as the bytes of a file. */
#include <stdlib.h>

#include "base/portable.h"
#include "formats/array.h"
#include "media/picture.h"
#include "media/results/record.h"

/* Ultralytics, Cityscapes and Pascal VOC all ignore it. */
enum { NO_CLASS = 255 };

static void copy_map(const besra_record *record, const void *map, size_t cell_size, char *whole) {
    size_t row_size = record->map_width * cell_size;
    for (size_t row = 0; row < record->map_height; row++) {
        size_t cell = (record->map_y + row) * record->width + record->map_x;
        memcpy(whole + cell * cell_size, (const char *)map + row * row_size, row_size);
    }
}

static besra_status encode_depth(const besra_record *record, void **data, size_t *size,
                                 besra_error *error) {
    size_t count = (size_t)record->width * record->height;
    char *file = malloc(KIT_MAX_NPY_HEADER + count * sizeof(float));
    if (!file) return BESRA_OUT_OF_MEMORY(error);
    besra_array array = {.type = BESRA_F32, .rank = 2, .dims = {record->height, record->width}};
    size_t header_size = kit_npy_header(&array, file);
    float *whole = (float *)(file + header_size);
    for (size_t i = 0; i < count; i++) whole[i] = NAN;
    copy_map(record, record->depth, sizeof *whole, file + header_size);
    *data = file;
    *size = header_size + count * sizeof *whole;
    return BESRA_OK;
}

static besra_status encode_bytes(const besra_record *record, void **data, size_t *size,
                                 besra_error *error) {
    size_t count = (size_t)record->width * record->height;
    char *whole = malloc(count);
    if (!whole) return BESRA_OUT_OF_MEMORY(error);
    memset(whole, record->class_map ? NO_CLASS : 0, count);
    copy_map(record, record->class_map ? record->class_map : record->alpha, 1, whole);
    besra_samples grey = {
        .width = record->width, .height = record->height, .channels = 1, .data = whole};
    besra_status status = media_samples_to_png(&grey, data, size, error);
    free(whole);
    return status;
}

besra_status besra_record_encode_map(const besra_record *record, void **data, size_t *size,
                                     besra_error *error) {
    BESRA_REQUIRE_POINTER(error, data);
    *data = NULL;
    BESRA_REQUIRE_POINTER(error, size);
    besra_record whole;
    BESRA_TRY(media_record_read(record, &whole, error));
    BESRA_REQUIRE(error, media_record_has_map(&whole),
                  "there is no map; expected the result of a semantic, depth or matte model");
    BESRA_TRY(media_picture_check_size(whole.width, whole.height, error));
    return whole.depth ? encode_depth(&whole, data, size, error)
                       : encode_bytes(&whole, data, size, error);
}
