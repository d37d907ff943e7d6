#include "server/kserve/tensor.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "binary tensors are used as they come");

typedef struct {
    const char *name;
    besra_type type;
    size_t size;            /* Of an element; for strings, of the length. */
    json_int_t least, most; /* For integers. */
} datatype;

static const datatype datatypes[] = {
    {.name = "FP32", .type = BESRA_F32, .size = 4},
    {.name = "FP16", .type = BESRA_F16, .size = 2},
    {.name = "INT32", .type = BESRA_I32, .size = 4, .least = INT32_MIN, .most = INT32_MAX},
    {.name = "INT64", .type = BESRA_I64, .size = 8, .least = INT64_MIN, .most = INT64_MAX},
    {.name = "UINT8", .type = BESRA_U8, .size = 1, .most = UINT8_MAX},
    {.name = "INT8", .type = BESRA_I8, .size = 1, .least = INT8_MIN, .most = INT8_MAX},
    {.name = "BOOL", .type = BESRA_BOOL, .size = 1},
    {.name = "BYTES", .type = KSERVE_BYTES, .size = sizeof(uint32_t)},
};

static const datatype *datatype_of(besra_type type) {
    const datatype *found = datatypes;
    while (found->type != type) found++;
    return found;
}

const char *kserve_type_name(besra_type type) { return datatype_of(type)->name; }

json_t *kserve_tensor_describe(const kserve_tensor *tensor) {
    json_t *shape = json_array();
    for (uint32_t i = 0; i < tensor->rank; i++)
        json_array_append_new(shape, json_integer(tensor->dims[i]));
    return json_pack("{s:o, s:s, s:o}", "name", server_json_name(tensor->name), "datatype",
                     kserve_type_name(tensor->type), "shape", shape);
}

const char *kserve_next_string(const uint8_t **at, size_t *size) {
    uint32_t length;
    memcpy(&length, *at, sizeof length);
    const uint8_t *text = *at + sizeof length;
    *at = text + length;
    *size = length;
    return (const char *)text;
}

void kserve_write_string(const void *text, size_t size, FILE *to) {
    uint32_t length = (uint32_t)size;
    fwrite(&length, sizeof length, 1, to);
    fwrite(text, 1, size, to);
}

/* ---- Reading JSON's `data` ------------------------------------------------------------------- */

/* JSON cannot hold a picture's bytes, so they come in base64, as KServe and MLServer have it. */
static bool write_base64(const json_t *value, FILE *to) {
    const char *text = json_string_value(value);
    size_t length = json_string_length(value);
    uint8_t *bytes = text && length <= INT32_MAX ? malloc(length + 1) : NULL;
    int size = bytes ? EVP_DecodeBlock(bytes, (const uint8_t *)text, (int)length) : -1;
    /* OpenSSL gives a zero for each character of padding. */
    for (size_t i = 1; i <= 2 && size > 0 && text[length - i] == '='; i++) size--;
    if (size >= 0) kserve_write_string(bytes, (size_t)size, to);
    free(bytes);
    return size >= 0;
}

static bool write_real(const datatype *kind, const json_t *value, FILE *to) {
    if (!json_is_number(value) || fabs(json_number_value(value)) > FLT_MAX) return false;
    float real = (float)json_number_value(value);
    uint16_t half;
    besra_f32_to_f16(&real, &half, 1);
    fwrite(kind->type == BESRA_F16 ? (void *)&half : &real, kind->size, 1, to);
    return true;
}

static bool write_element(const datatype *kind, const json_t *value, FILE *to) {
    if (kind->type == KSERVE_BYTES) return write_base64(value, to);
    if (kind->type == BESRA_F32 || kind->type == BESRA_F16) return write_real(kind, value, to);
    if (kind->type == BESRA_BOOL) {
        fputc(json_is_true(value), to);
        return json_is_boolean(value);
    }
    json_int_t integer = json_integer_value(value);
    fwrite(&integer, kind->size, 1, to);
    return json_is_integer(value) && integer >= kind->least && integer <= kind->most;
}

/* Arrays may be flat or nested. */
static bool write_elements(const datatype *kind, const json_t *value, FILE *to) {
    if (!json_is_array(value)) return write_element(kind, value, to);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!write_elements(kind, json_array_get(value, i), to)) return false;
    return true;
}

static bool read_json_data(const json_t *data, kserve_tensor *tensor, server_failure *failure) {
    server_buffer bytes = {0};
    if (!server_buffer_open(&bytes, failure)) return false;
    bool is_valid = data && write_elements(datatype_of(tensor->type), data, bytes.file);
    bool is_whole = server_buffer_close(&bytes, failure);
    tensor->data = tensor->owned = bytes.data;
    tensor->size = bytes.size;
    if (!is_valid)
        return SERVER_REFUSE(
            failure, "input `%.100s`: expected `data` of %s, or binary_data_size", tensor->name,
            tensor->type == KSERVE_BYTES ? "base64 strings" : kserve_type_name(tensor->type));
    return is_whole;
}

/* ---- Reading an input ------------------------------------------------------------------------ */

static bool read_type(const json_t *json, kserve_tensor *tensor, server_failure *failure) {
    const char *name = json_string_value(json_object_get(json, "datatype"));
    for (size_t i = 0; name && i < SERVER_COUNT(datatypes); i++) {
        tensor->type = datatypes[i].type;
        if (strcmp(name, datatypes[i].name) == 0) return true;
    }
    return SERVER_REFUSE(failure,
                         "input `%.100s`: the datatype is `%.20s`; expected BYTES, FP32, FP16, "
                         "INT32, INT64, UINT8, INT8 or BOOL",
                         tensor->name, name ? name : "");
}

static bool read_shape(const json_t *json, kserve_tensor *tensor, size_t *count,
                       server_failure *failure) {
    const json_t *shape = json_object_get(json, "shape");
    bool is_valid = json_is_array(shape) && json_array_size(shape) <= BESRA_MAX_RANK;
    *count = 1;
    for (size_t i = 0; is_valid && i < json_array_size(shape); i++) {
        json_int_t dim = json_integer_value(json_array_get(shape, i));
        is_valid = dim > 0 && !__builtin_mul_overflow(*count, dim, count) && *count <= UINT32_MAX;
        tensor->dims[tensor->rank++] = dim;
    }
    return is_valid ||
           SERVER_REFUSE(failure,
                         "input `%.100s`: expected a `shape` of up to %d whole numbers from 1 up, "
                         "with under 2^32 elements",
                         tensor->name, BESRA_MAX_RANK);
}

static bool take_binary(const json_t *stated, const uint8_t **binary, size_t *binary_size,
                        kserve_tensor *tensor, server_failure *failure) {
    json_int_t size = json_integer_value(stated);
    if (size <= 0 || (size_t)size > *binary_size)
        return SERVER_REFUSE(failure,
                             "input `%.100s`: binary_data_size is %lld, and %zu bytes are left; is "
                             "Inference-Header-Content-Length right?",
                             tensor->name, size, *binary_size);
    tensor->data = *binary;
    tensor->size = (size_t)size;
    *binary += size;
    *binary_size -= tensor->size;
    if (tensor->type == KSERVE_BYTES || datatype_of(tensor->type)->size == 1) return true;
    tensor->owned = malloc(tensor->size);
    if (!tensor->owned) return SERVER_OUT_OF_MEMORY(failure);
    tensor->data = memcpy(tensor->owned, tensor->data, tensor->size);
    return true;
}

static bool holds(const kserve_tensor *tensor, size_t count) {
    if (tensor->type != KSERVE_BYTES)
        return tensor->size == count * datatype_of(tensor->type)->size;
    size_t offset = 0;
    for (; count > 0 && offset + sizeof(uint32_t) <= tensor->size; count--) {
        uint32_t length;
        memcpy(&length, (const uint8_t *)tensor->data + offset, sizeof length);
        offset += sizeof length + length;
    }
    return count == 0 && offset == tensor->size;
}

bool kserve_tensor_read(const json_t *json, const uint8_t **binary, size_t *binary_size,
                        kserve_tensor *tensor, server_failure *failure) {
    *tensor = (kserve_tensor){.name = json_string_value(json_object_get(json, "name"))};
    if (!tensor->name) return SERVER_REFUSE(failure, "an input has no `name`");
    size_t count;
    if (!read_type(json, tensor, failure) || !read_shape(json, tensor, &count, failure))
        return false;
    const json_t *stated = json_object_get(json_object_get(json, "parameters"), "binary_data_size");
    bool has_data = stated ? take_binary(stated, binary, binary_size, tensor, failure)
                           : read_json_data(json_object_get(json, "data"), tensor, failure);
    if (!has_data) return false;
    return holds(tensor, count) ||
           SERVER_REFUSE(failure,
                         "input `%.100s`: its data is not the %zu %s elements of its shape",
                         tensor->name, count, kserve_type_name(tensor->type));
}

/* ---- Printing -------------------------------------------------------------------------------- */

static void print_real(float value, FILE *to) {
    if (isfinite(value))
        fprintf(to, "%.*g", FLT_DECIMAL_DIG, value);
    else
        fputs("null", to);
}

/* Those that Besra gives are UTF-8. */
static void print_string(const uint8_t **at, FILE *to) {
    size_t size;
    const char *text = kserve_next_string(at, &size);
    json_t *string = json_stringn(text, size);
    json_dumpf(string ? string : json_null(), to, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    json_decref(string);
}

static void print_number(besra_type type, const void *at, FILE *to) {
    float real;
    switch (type) {
    case BESRA_F32: print_real(*(const float *)at, to); break;
    case BESRA_F16:
        besra_f16_to_f32(at, &real, 1);
        print_real(real, to);
        break;
    case BESRA_I32: fprintf(to, "%" PRId32, *(const int32_t *)at); break;
    case BESRA_I64: fprintf(to, "%" PRId64, *(const int64_t *)at); break;
    case BESRA_U8: fprintf(to, "%d", *(const uint8_t *)at); break;
    case BESRA_I8: fprintf(to, "%d", *(const int8_t *)at); break;
    default: fputs(*(const uint8_t *)at ? "true" : "false", to); break;
    }
}

void kserve_tensor_print(const kserve_tensor *tensor, FILE *to) {
    const uint8_t *start = tensor->data;
    size_t step = datatype_of(tensor->type)->size;
    fputc('[', to);
    for (const uint8_t *at = start; (size_t)(at - start) < tensor->size;) {
        if (at != start) fputc(',', to);
        if (tensor->type == KSERVE_BYTES) {
            print_string(&at, to);
        } else {
            print_number(tensor->type, at, to);
            at += step;
        }
    }
    fputc(']', to);
}
