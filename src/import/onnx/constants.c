/* ONNX's element types, and its stored tensors. */
#include <stdlib.h>

#include "import/onnx/file.h"

enum {
    DIMS = 1,
    ELEMENT = 2,
    FLOATS = 4,
    INT32S = 5,
    INT64S = 7,
    NAME = 8,
    RAW = 9,
    DOUBLES = 10,
    UINT64S = 11,
    EXTERNAL = 13,
    LOCATION = 14
};
enum {
    FLOAT = 1,
    INT8 = 3,
    INT16 = 5,
    INT32 = 6,
    FLOAT16 = 10,
    DOUBLE = 11,
    BFLOAT16 = 16,
    NONE = -1
};

static const struct {
    const char *name;
    besra_type port, inner;
    size_t size;
    int field;
} elements[] = {
    {"UNDEFINED", NONE, NONE},
    {"FLOAT", BESRA_F32, BESRA_F32, 4, FLOATS},
    {"UINT8", BESRA_U8, BESRA_U8, 1, INT32S},
    {"INT8", BESRA_I8, BESRA_I8, 1, INT32S},
    {"UINT16", NONE, BESRA_I32, 2, INT32S},
    {"INT16", NONE, BESRA_I32, 2, INT32S},
    {"INT32", BESRA_I32, BESRA_I32, 4, INT32S},
    {"INT64", BESRA_I64, BESRA_I64, 8, INT64S},
    {"STRING", NONE, NONE},
    {"BOOL", BESRA_BOOL, BESRA_BOOL, 1, INT32S},
    {"FLOAT16", BESRA_F16, BESRA_F32, 2, INT32S},
    {"DOUBLE", NONE, BESRA_F32, 8, DOUBLES},
    {"UINT32", NONE, BESRA_I64, 4, UINT64S},
    {"UINT64", NONE, BESRA_I64, 8, UINT64S},
    {"COMPLEX64", NONE, NONE},
    {"COMPLEX128", NONE, NONE},
    {"BFLOAT16", NONE, BESRA_F32, 2, INT32S},
};

static bool is_known(int64_t element) { return (uint64_t)element < BESRA_COUNT(elements); }

besra_type onnx_port_type(int64_t element) {
    return is_known(element) ? elements[element].port : NONE;
}

const char *onnx_type_name(int64_t element) {
    return is_known(element) ? elements[element].name : "a type of 8 bits or fewer";
}

besra_type onnx_inner_type(besra_builder *b, int64_t element) {
    if (!is_known(element) || elements[element].inner == NONE)
        BESRA_BUILD_FAIL(b, BESRA_ERR_UNSUPPORTED,
                         "has a tensor of %s (%lld); expected FLOAT, FLOAT16, BFLOAT16, DOUBLE, "
                         "BOOL or whole numbers of 8 to 64 bits",
                         onnx_type_name(element), (long long)element);
    return elements[element].inner;
}

static void store(void *data, int64_t element, int64_t at, uint64_t bits) {
    double wide;
    memcpy(&wide, &bits, sizeof wide);
    switch (element) {
    case FLOAT: ((uint32_t *)data)[at] = (uint32_t)bits; break;
    case FLOAT16: ((float *)data)[at] = besra_half_to_float((uint16_t)bits); break;
    case BFLOAT16: ((uint32_t *)data)[at] = (uint32_t)bits << 16; break;
    case DOUBLE:
        ((float *)data)[at] =
            fabs(wide) > 0x1.fffffep127 ? (float)copysign(INFINITY, wide) : (float)wide;
        break;
    default:
        besra_set_integer(data, elements[element].inner, at,
                          element == INT16 ? (int16_t)bits : (int64_t)bits);
    }
}

static bool leaves_folder(const char *location) {
    for (const char *part = location;; part++) {
        size_t length = strcspn(part, "/\\");
        if (length == 2 && part[0] == '.' && part[1] == '.') return true;
        if (!*(part += length)) return strchr("/\\", *location) || location[1] == ':';
    }
}

/* A tensor's bytes: in the model, or without `data` in the parser's external file. */
typedef struct {
    const uint8_t *data;
    size_t offset, size;
} raw_data;

static raw_data find_external(besra_builder *b, onnx_parser *parser, besra_bytes message,
                              size_t size) {
    const char *location = "";
    uint64_t offset = 0;
    for (besra_wire_field entry; besra_wire_next_of(b, &message, EXTERNAL, &entry);) {
        const char *key = besra_wire_text(b, entry.bytes, 1),
                   *value = besra_wire_text(b, entry.bytes, 2);
        if (strcmp(key, "location") == 0) location = value;
        if (strcmp(key, "offset") == 0) offset = strtoull(value, NULL, 10);
        if (strcmp(key, "length") == 0) size = strtoull(value, NULL, 10);
    }
    if (!*location || leaves_folder(location))
        BESRA_BUILD_FAIL(b, BESRA_ERR_MALFORMED,
                         "its external data is at `%.200s`; expected a file beside the model or "
                         "below its folder",
                         location);
    if (!parser->path)
        BESRA_BUILD_FAIL(b, BESRA_ERR_UNSUPPORTED,
                         "its weights are in `%.200s`, which a model in memory cannot reach; load "
                         "it from its file",
                         location);
    const char *path = besra_region_format(&b->graph->region, "%.*s%s",
                                           (int)(besra_path_name(parser->path) - parser->path),
                                           parser->path, location);
    if (!path) besra_build_stop(b, BESRA_OUT_OF_MEMORY(b->error));
    if (!parser->external.path || strcmp(path, parser->external.path) != 0) {
        besra_file_close(&parser->external);
        BESRA_BUILD_CHECK(b, besra_file_open(path, &parser->external, b->error));
        BESRA_BUILD_CHECK(b, besra_file_list_add(parser->files, path, b->error));
        b->bytes_left += 2 * (int64_t)parser->external.size;
    }
    if (offset > parser->external.size || size > parser->external.size - offset)
        BESRA_BUILD_FAIL(b, BESRA_ERR_MALFORMED,
                         "%s has %zu bytes; expected %zu from byte %llu. Is the download complete?",
                         path, parser->external.size, size, (unsigned long long)offset);
    return (raw_data){.offset = offset, .size = size};
}

static void read_chunk(besra_builder *b, const onnx_parser *parser, raw_data chunk, void *to) {
    if (!chunk.data) {
        BESRA_BUILD_CHECK(
            b, besra_file_read_at(&parser->external, chunk.offset, to, chunk.size, b->error));
        return;
    }
    besra_bytes part = {.data = chunk.data + chunk.offset, .size = chunk.size};
    memcpy(to, part.data, part.size);
    if (parser->path) besra_file_discard(part);
}

/* The file's pages are freed as they are copied, so that the weights are in memory only once. */
static void read_raw(besra_builder *b, onnx_parser *parser, raw_data raw, int64_t element,
                     void *data) {
    enum { CHUNK_BYTES = 1 << 20 };
    size_t size = elements[element].size;
    bool is_as_stored = elements[element].port == elements[element].inner;
    if (!is_as_stored && !parser->chunk) parser->chunk = BESRA_BUILD_NEW(b, uint8_t, CHUNK_BYTES);
    for (size_t done = 0; done < raw.size; done += CHUNK_BYTES) {
        raw_data chunk = {.data = raw.data,
                          .offset = raw.offset + done,
                          .size = BESRA_MIN(raw.size - done, CHUNK_BYTES)};
        read_chunk(b, parser, chunk, is_as_stored ? (uint8_t *)data + done : parser->chunk);
        for (size_t at = 0; !is_as_stored && at < chunk.size; at += size) {
            uint64_t bits = 0;
            for (size_t byte = 0; byte < size; byte++)
                bits |= (uint64_t)parser->chunk[at + byte] << 8 * byte;
            store(data, element, (int64_t)((done + at) / size), bits);
        }
    }
}

onnx_constant *onnx_parse_constant(besra_builder *b, onnx_parser *parser, besra_bytes message) {
    onnx_constant *constant = BESRA_BUILD_NEW(b, onnx_constant, 1);
    int64_t element = (int64_t)besra_wire_find(b, message, ELEMENT).value;
    constant->type = onnx_inner_type(b, element);
    uint64_t bits;
    for (besra_wire_numbers dims = {message, DIMS}; besra_wire_next_number(b, &dims, &bits);) {
        if (constant->shape.rank == BESRA_MAX_RANK || bits > BESRA_MAX_ELEMENTS)
            BESRA_BUILD_FAIL(b, BESRA_ERR_UNSUPPORTED,
                             "the tensor `%s` is over the limit of %d axes and %d elements",
                             besra_wire_text(b, message, NAME), BESRA_MAX_RANK, BESRA_MAX_ELEMENTS);
        constant->shape.dims[constant->shape.rank++] = (int64_t)bits;
    }
    int64_t count = BESRA_MIN(besra_shape_count(&constant->shape), (int64_t)1 << 48);
    size_t size = elements[element].size;
    int field = elements[element].field;
    besra_wire_numbers listed = {message, (uint64_t)field,
                                 field == FLOATS    ? BESRA_WIRE_32
                                 : field == DOUBLES ? BESRA_WIRE_64
                                                    : BESRA_WIRE_VARINT};
    besra_bytes inside = besra_wire_find(b, message, RAW).bytes;
    raw_data raw = {.data = inside.data, .size = inside.size};
    if (besra_wire_find(b, message, LOCATION).value)
        raw = find_external(b, parser, message, (size_t)count * size);
    size_t found = raw.size ? raw.size : (size_t)besra_wire_count_numbers(b, listed) * size;
    if (found != (size_t)count * size)
        BESRA_BUILD_FAIL(b, BESRA_ERR_MALFORMED,
                         "the tensor `%s` holds %zu bytes; expected %zu for %s of %s",
                         besra_wire_text(b, message, NAME), found, (size_t)count * size,
                         besra_shape_format(&constant->shape).text, onnx_type_name(element));
    void *data = besra_build_alloc(b, count, besra_type_size(constant->type));
    read_raw(b, parser, raw, element, data);
    for (int64_t i = 0; !raw.size && besra_wire_next_number(b, &listed, &bits); i++)
        store(data, element, i, bits);
    constant->data = data;
    parser->file->parameter_count += (uint64_t)count;
    return constant;
}
