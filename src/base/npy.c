#include "base/npy.h"

#include <stdlib.h>
#include <string.h>

#include "base/portable.h"

enum { MAGIC_BYTES = 6, VERSION_BYTES = 2, MAX_HEADER_BYTES = 4096 };

typedef struct {
    const char *code, *name;
    size_t stored_size, size;
    besra_type type;
} element_type;

static const element_type types[] = {
    {"f4", "float32", 4, 4, BESRA_F32}, {"f2", "float16", 2, 2, BESRA_F16},
    {"f8", "float64", 8, 4, BESRA_F32}, {"i4", "int32", 4, 4, BESRA_I32},
    {"i8", "int64", 8, 8, BESRA_I64},   {"u1", "uint8", 1, 1, BESRA_U8},
    {"i1", "int8", 1, 1, BESRA_I8},     {"b1", "bool", 1, 1, BESRA_BOOL},
};

/* Copies the header's dictionary, and leaves `file` at the data. */
static bool take_header(besra_bytes *file, char *header) {
    size_t start = MAGIC_BYTES + VERSION_BYTES;
    if (file->size < start + 4 || memcmp(file->data, "\x93NUMPY", MAGIC_BYTES) != 0) return false;
    size_t length_bytes = file->data[MAGIC_BYTES] == 1 ? 2 : 4;
    uint32_t length = 0;
    memcpy(&length, file->data + start, length_bytes);
    start += length_bytes;
    if (length > MAX_HEADER_BYTES || length > file->size - start) return false;
    memcpy(header, file->data + start, length);
    header[length] = '\0';
    file->data += start + length;
    file->size -= start + length;
    return true;
}

/* What follows a key of the dictionary; empty if it is absent. */
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    if (!at) return "";
    at += strlen(key);
    return at + strspn(at, "'\": (");
}

static const element_type *type_of(const char *code) {
    if (!*code || !strchr("<|=", *code)) return NULL;
    for (size_t i = 0; i < BESRA_COUNT(types); i++)
        if (strncmp(code + 1, types[i].code, 2) == 0) return &types[i];
    return NULL;
}

static bool read_shape(const char *text, besra_npy_array *array, size_t *count) {
    *count = 1;
    while (*text != ')') {
        char *end;
        long long length = strtoll(text, &end, 10);
        if (end == text || length < 0 || array->rank == BESRA_MAX_RANK ||
            __builtin_mul_overflow(*count, length, count))
            return false;
        array->dims[array->rank++] = length;
        text = end + strspn(end, "L, ");
    }
    return *count <= SIZE_MAX / sizeof(double);
}

static size_t row_major_index(const besra_npy_array *array, size_t column_major_index) {
    size_t index = 0;
    for (uint32_t axis = 0; axis < array->rank; axis++) {
        size_t length = (size_t)array->dims[axis];
        index = index * length + column_major_index % length;
        column_major_index /= length;
    }
    return index;
}

static void copy_elements(const uint8_t *from, const element_type *type, bool is_column_major,
                          besra_npy_array *array) {
    bool is_double = type->stored_size != type->size;
    if (!is_double && !is_column_major) {
        memcpy(array->data, from, array->size);
        return;
    }
    for (size_t i = 0; i < array->size / type->size; i++) {
        size_t to = is_column_major ? row_major_index(array, i) : i;
        if (is_double) {
            double number;
            memcpy(&number, from + i * sizeof number, sizeof number);
            ((float *)array->data)[to] = (float)number;
        } else {
            memcpy((char *)array->data + to * type->size, from + i * type->size, type->size);
        }
    }
}

besra_status besra_npy_parse(besra_bytes file, besra_npy_array *array, besra_error *error) {
    *array = (besra_npy_array){0};
    char header[MAX_HEADER_BYTES + 1];
    if (!take_header(&file, header))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "has no .npy header; expected a file from numpy.save");
    const char *code = value_of(header, "descr");
    const element_type *type = type_of(code);
    if (!type)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "its type is `%.3s`; save it with array.astype(numpy.float32)", code);
    size_t count;
    if (!read_shape(value_of(header, "shape"), array, &count))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "its shape is damaged, too large, or has over %d axes", BESRA_MAX_RANK);
    if (count * type->stored_size > file.size)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "ends early; its shape of %s needs %zu bytes of data, and it has %zu. Is "
                          "the copy complete?",
                          type->name, count * type->stored_size, file.size);
    array->type = type->type;
    array->size = count * type->size;
    array->data = malloc(array->size + 1);
    if (!array->data) return BESRA_OUT_OF_MEMORY(error);
    copy_elements(file.data, type, *value_of(header, "fortran_order") == 'T', array);
    return BESRA_OK;
}
