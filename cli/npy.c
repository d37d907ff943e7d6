#include "cli/npy.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/load.h"

enum { MAGIC_BYTES = 6, MAX_HEADER = 4096, HEADER_ALIGNMENT = 64, FLOAT64 = BESRA_BOOL + 1 };
static const char magic[] = "\x93NUMPY";

/* In the order of besra_type. */
static const struct {
    const char *code, *name;
    size_t size;
} types[] = {{"f4", "float32", 4}, {"f2", "float16", 2}, {"i4", "int32", 4}, {"i8", "int64", 8},
             {"u1", "uint8", 1},   {"i1", "int8", 1},    {"b1", "bool", 1},  {"f8", "float64", 8}};

const char *cli_type_name(besra_type type) { return types[type].name; }

cli_shape_text cli_format_shape(const int64_t *dims, uint32_t rank) {
    cli_shape_text shape = {"scalar"};
    for (size_t axis = 0, length = 0; axis < rank; axis++)
        length += (size_t)snprintf(shape.text + length, sizeof shape.text - length, "%s%lld",
                                   axis ? "x" : "", (long long)dims[axis]);
    return shape;
}

/* What follows a key of the header's dictionary; empty if it is absent. */
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": (") : "";
}

static int parse_header(const char *path, const char *header, besra_tensor_info *info) {
    const char *code = value_of(header, "descr"), *dims = value_of(header, "shape");
    for (info->type = 0; info->type <= FLOAT64; info->type++)
        if (*code && strchr("<|=", *code) && strncmp(code + 1, types[info->type].code, 2) == 0)
            break;
    if (info->type > FLOAT64)
        return cli_say(EXIT_FAILED,
                       "%s: its type is `%.3s`; save it with array.astype(numpy.float32)", path,
                       code);
    info->size = types[info->type].size;
    while (*dims != ')') {
        char *end;
        long long length = strtoll(dims, &end, 10);
        if (end == dims || length < 0 || info->rank == BESRA_MAX_RANK ||
            __builtin_mul_overflow(info->size, length, &info->size))
            return cli_say(EXIT_FAILED, "%s: its shape is damaged, too large, or has over %d axes",
                           path, BESRA_MAX_RANK);
        info->dims[info->rank++] = length;
        dims = end + strspn(end, "L, ");
    }
    return EXIT_DONE;
}

static int reorder_from_fortran(cli_array *array) {
    size_t item = types[array->info.type].size;
    char *rows = malloc(array->info.size + 1);
    if (!rows) return cli_say(EXIT_FAILED, "out of memory");
    for (size_t from = 0; from < array->info.size / item; from++) {
        size_t to = 0;
        for (size_t axis = 0, rest = from; axis < array->info.rank;
             rest /= (size_t)array->info.dims[axis++])
            to = to * (size_t)array->info.dims[axis] + rest % (size_t)array->info.dims[axis];
        memcpy(rows + to * item, (char *)array->data + from * item, item);
    }
    free(array->data);
    array->data = rows;
    return EXIT_DONE;
}

static int read_array(const char *path, FILE *file, cli_array *array) {
    uint8_t start[MAGIC_BYTES + 2];
    char header[MAX_HEADER + 1] = "";
    uint32_t length = 0;
    if (!fread(start, sizeof start, 1, file) || memcmp(start, magic, MAGIC_BYTES) != 0 ||
        !fread(&length, start[MAGIC_BYTES] == 1 ? 2 : 4, 1, file) || length > MAX_HEADER ||
        !fread(header, length, 1, file))
        return cli_say(EXIT_FAILED, "%s: has no .npy header; expected a file from numpy.save",
                       path);
    CLI_TRY(parse_header(path, header, &array->info));
    struct stat found;
    size_t size = array->info.size;
    bool may_fit =
        fstat(fileno(file), &found) != 0 || !S_ISREG(found.st_mode) || size < (size_t)found.st_size;
    if (may_fit && !(array->data = malloc(size ? size : 1)))
        return cli_say(EXIT_FAILED, "%s: out of memory for %zu bytes", path, size);
    if (!may_fit || fread(array->data, 1, size, file) != size)
        return cli_say(EXIT_FAILED,
                       "%s: ends early; %s of %s needs %zu bytes of data. Is the copy complete?",
                       path, cli_format_shape(array->info.dims, array->info.rank).text,
                       cli_type_name(array->info.type), size);
    return *value_of(header, "fortran_order") == 'T' ? reorder_from_fortran(array) : EXIT_DONE;
}

int cli_npy_read(const char *path, cli_array *array) {
    *array = (cli_array){0};
    FILE *file = fopen(path, "rbe");
    if (!file) return cli_say(EXIT_FAILED, "%s: cannot be opened: %s", path, strerror(errno));
    int status = read_array(path, file, array);
    fclose(file);
    return status == EXIT_DONE && array->info.type == FLOAT64
               ? cli_array_convert(path, array, BESRA_F32)
               : status;
}

int cli_array_convert(const char *path, cli_array *array, besra_type type) {
    besra_type from = array->info.type;
    if (from == type) return EXIT_DONE;
    if ((from != BESRA_F32 && from != BESRA_F16 && from != FLOAT64) ||
        (type != BESRA_F32 && type != BESRA_F16))
        return cli_say(EXIT_FAILED, "%s: holds %s; expected %s", path, cli_type_name(from),
                       cli_type_name(type));
    size_t count = array->info.size / types[from].size;
    void *converted = malloc(count * types[type].size + 1);
    if (!converted) return cli_say(EXIT_FAILED, "%s: out of memory", path);
    if (from == FLOAT64)
        for (size_t i = 0; i < count; i++)
            ((float *)converted)[i] = (float)((const double *)array->data)[i];
    else if (from == BESRA_F16)
        besra_f16_to_f32(array->data, converted, count);
    else
        besra_f32_to_f16(array->data, converted, count);
    free(array->data);
    array->data = converted;
    array->info.type = type;
    array->info.size = count * types[type].size;
    return EXIT_DONE;
}

int cli_npy_write(const char *path, const cli_array *array) {
    enum { PREAMBLE = MAGIC_BYTES + 4 };
    char header[512];
    int length =
        snprintf(header, sizeof header, "{'descr': '<%s', 'fortran_order': False, 'shape': (",
                 types[array->info.type].code);
    for (uint32_t axis = 0; axis < array->info.rank; axis++)
        length += snprintf(header + length, sizeof header - (size_t)length, "%lld, ",
                           (long long)array->info.dims[axis]);
    int padded =
        (PREAMBLE + length + 3 + HEADER_ALIGNMENT - 1) / HEADER_ALIGNMENT * HEADER_ALIGNMENT -
        PREAMBLE;
    FILE *file = fopen(path, "wbe");
    bool done = file &&
                fprintf(file, "%s%c%c%c%c%s%-*s\n", magic, 1, 0, padded & 0xff, padded >> 8, header,
                        padded - length - 1, ")}") > 0 &&
                fwrite(array->data, 1, array->info.size, file) == array->info.size;
    if (file && fclose(file) != 0) done = false;
    return done ? EXIT_DONE
                : cli_say(EXIT_FAILED, "%s: cannot be written: %s", path, strerror(errno));
}
