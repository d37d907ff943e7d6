#include "cli/npy.h"

#include <besra/kit/formats.h>
#include <stdlib.h>
#include <string.h>

#include "cli/load.h"

const char *cli_type_name(besra_type type) {
    static const char *const names[] = {
        [BESRA_F32] = "float32", [BESRA_F16] = "float16", [BESRA_I32] = "int32",
        [BESRA_I64] = "int64",   [BESRA_U8] = "uint8",    [BESRA_I8] = "int8",
        [BESRA_BOOL] = "bool"};
    return names[type];
}

cli_shape_text cli_format_shape(const int64_t *dims, uint32_t rank) {
    cli_shape_text shape = {.text = "scalar"};
    size_t length = 0;
    for (size_t axis = 0; axis < rank; axis++)
        length += (size_t)snprintf(shape.text + length, sizeof shape.text - length, "%s%lld",
                                   axis ? "x" : "", (long long)dims[axis]);
    return shape;
}

int cli_npy_read(const char *path, cli_array *array) {
    besra_array read;
    besra_error error;
    besra_status status = besra_array_read(path, &read, &error);
    *array = (cli_array){.info = {.type = read.type, .rank = read.rank, .size = read.size},
                         .data = read.data};
    memcpy(array->info.dims, read.dims, sizeof read.dims);
    return cli_check(status, &error);
}

static bool is_float(besra_type type) { return type == BESRA_F32 || type == BESRA_F16; }

int cli_array_convert(const char *path, cli_array *array, besra_type type) {
    besra_tensor_info *info = &array->info;
    if (info->type == type) return EXIT_DONE;
    if (!is_float(info->type) || !is_float(type))
        return cli_say(EXIT_FAILED, "%s: holds %s; expected %s", path, cli_type_name(info->type),
                       cli_type_name(type));
    size_t size = type == BESRA_F32 ? info->size * 2 : info->size / 2;
    void *converted = malloc(size + 1);
    if (!converted) return cli_say(EXIT_FAILED, "%s: out of memory", path);
    if (type == BESRA_F32)
        besra_f16_to_f32(array->data, converted, size / sizeof(float));
    else
        besra_f32_to_f16(array->data, converted, info->size / sizeof(float));
    free(array->data);
    array->data = converted;
    info->type = type;
    info->size = size;
    return EXIT_DONE;
}
