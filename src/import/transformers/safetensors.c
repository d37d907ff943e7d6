#include "import/transformers/safetensors.h"

#include <stdlib.h>

enum { LENGTH_BYTES = 8, LONGEST_HEADER = 16 << 20, MOST_TENSORS = 1 << 14 };
enum { STORED_F32, STORED_F16, STORED_BF16 };

static uint64_t header_length(besra_bytes file) {
    uint64_t length = 0;
    for (int i = LENGTH_BYTES - 1; i >= 0; i--) length = length << 8 | file.data[i];
    return length;
}

bool besra_safetensors_recognises(besra_bytes file) {
    return file.size > LENGTH_BYTES && file.data[LENGTH_BYTES] == '{' &&
           header_length(file) <= LONGEST_HEADER;
}

/* False unless it is a list of at most `room` whole numbers from 0. */
static bool read_wholes(const besra_json *list, int64_t *values, int room) {
    if (!list || list->kind != BESRA_JSON_LIST || list->count > room) return false;
    BESRA_EACH_JSON (item, list) {
        if (item->kind != BESRA_JSON_NUMBER || !(item->number >= 0 && item->number < 0x1p53) ||
            item->number != floor(item->number))
            return false;
        *values++ = (int64_t)item->number;
    }
    return true;
}

static const float *as_floats(besra_region *region, const uint8_t *data, int stored,
                              int64_t count) {
    if (stored == STORED_F32 && (uintptr_t)data % sizeof(float) == 0) return (const float *)data;
    float *values = BESRA_NEW(region, float, (size_t)count + 1);
    if (values && stored == STORED_F32) return memcpy(values, data, (size_t)count * sizeof(float));
    for (int64_t i = 0; values && i < count; i++) {
        uint16_t bits = (uint16_t)(data[2 * i] | data[2 * i + 1] << 8);
        values[i] = stored == STORED_F16 ? besra_half_to_float(bits)
                                         : besra_bits_float((uint32_t)bits << 16);
    }
    return values;
}

static besra_status read_tensor(besra_region *region, const besra_json *entry, besra_bytes *data,
                                size_t *unread, besra_safetensors *out, besra_error *error) {
    const besra_json *type = besra_json_get(entry, "dtype"), *dims = besra_json_get(entry, "shape");
    besra_stored_tensor tensor = {entry->key, {dims ? dims->count : 0}};
    int64_t range[2] = {0, -1};
    if (!type || !read_wholes(dims, tensor.shape.dims, BESRA_MAX_RANK) ||
        !read_wholes(besra_json_get(entry, "data_offsets"), range, 2) || range[1] < range[0])
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED, "lacks a dtype, a shape or its two offsets");
    if ((uint64_t)range[1] > data->size)
        return BESRA_FAIL(
            error, BESRA_ERR_MALFORMED,
            "ends at byte %lld of the data, of which there are %zu. Is the download complete?",
            (long long)range[1], data->size);
    if (besra_text_choice(type->text, "I64|I32|BOOL") >= 0) return BESRA_OK;
    int stored = besra_text_choice(type->text, "F32|F16|BF16");
    if (stored < 0)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "is of type %.20s; expected F32, F16 or BF16", type->text);
    int64_t count = besra_shape_count(&tensor.shape), size = range[1] - range[0];
    if (count > BESRA_MAX_ELEMENTS || count * (stored == STORED_F32 ? 4 : 2) != size ||
        (size_t)size > *unread)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "has %lld bytes, which do not fit its shape of %s or overlap another's",
                          (long long)size, besra_shape_format(&tensor.shape).text);
    if (!(tensor.data = as_floats(region, data->data + range[0], stored, count)))
        return BESRA_OUT_OF_MEMORY(error);
    *unread -= (size_t)size;
    out->tensors[out->count++] = tensor;
    out->parameter_count += (uint64_t)count;
    return BESRA_OK;
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const besra_stored_tensor *)left)->name,
                  ((const besra_stored_tensor *)right)->name);
}

besra_status besra_safetensors_read(besra_region *region, besra_bytes file, besra_safetensors *out,
                                    besra_error *error) {
    size_t length = besra_safetensors_recognises(file) ? header_length(file) : SIZE_MAX / 2;
    if (LENGTH_BYTES + length > file.size)
        return BESRA_FAIL(
            error, BESRA_ERR_MALFORMED,
            "has no whole safetensors header in its %zu bytes. Is the download complete?",
            file.size);
    char *text = besra_region_copy(region, file.data + LENGTH_BYTES, length);
    if (!text) return BESRA_OUT_OF_MEMORY(error);
    const besra_json *header;
    BESRA_TRY(besra_json_parse(region, text, &header, error));
    if (header->count > MOST_TENSORS)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "has %d tensors; expected at most %d",
                          header->count, MOST_TENSORS);
    *out = (besra_safetensors){BESRA_NEW(region, besra_stored_tensor, (size_t)header->count + 1)};
    if (!out->tensors) return BESRA_OUT_OF_MEMORY(error);
    besra_bytes data = {file.data + LENGTH_BYTES + length, file.size - LENGTH_BYTES - length};
    size_t unread = data.size;
    BESRA_EACH_JSON (entry, header) {
        besra_status status = strcmp(entry->key, "__metadata__") == 0
                                  ? BESRA_OK
                                  : read_tensor(region, entry, &data, &unread, out, error);
        if (status != BESRA_OK) besra_error_prefix(error, "tensor `%.200s`", entry->key);
        BESRA_TRY(status);
    }
    qsort(out->tensors, (size_t)out->count, sizeof *out->tensors, by_name);
    return BESRA_OK;
}
