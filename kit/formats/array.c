/* NumPy's .npy files, as numpy.lib.format describes them. */
#include "formats/array.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/npy.h"
#include "base/portable.h"

/* The magic string and version 1.0, then the header's length in two bytes. */
#define MAGIC "\x93NUMPY\x01\x00"
enum { MAGIC_SIZE = sizeof MAGIC - 1, PREAMBLE_SIZE = MAGIC_SIZE + 2, HEADER_ALIGNMENT = 64 };

static const char *const type_codes[] = {
    [BESRA_F32] = "<f4", [BESRA_F16] = "<f2", [BESRA_I32] = "<i4", [BESRA_I64] = "<i8",
    [BESRA_U8] = "|u1",  [BESRA_I8] = "|i1",  [BESRA_BOOL] = "|b1"};

static besra_status parse(const char *path, besra_bytes bytes, besra_array *array,
                          besra_error *error) {
    besra_npy_array parsed;
    besra_status status = besra_npy_parse(bytes, &parsed, error);
    if (status != BESRA_OK) {
        besra_error_prefix(error, "%s", path);
        return status;
    }
    *array = (besra_array){
        .type = parsed.type, .rank = parsed.rank, .data = parsed.data, .size = parsed.size};
    memcpy(array->dims, parsed.dims, sizeof array->dims);
    return BESRA_OK;
}

static besra_status read_pipe(const char *path, besra_array *array, besra_error *error) {
    FILE *pipe = fopen(path, "rbe");
    if (!pipe)
        return BESRA_FAIL(error, BESRA_ERR_IO, "%s: cannot be opened: %s", path, strerror(errno));
    char *data = NULL;
    size_t size = 0;
    FILE *copy = open_memstream(&data, &size);
    char block[BUFSIZ];
    bool is_copied = copy != NULL;
    for (size_t count; is_copied && (count = fread(block, 1, sizeof block, pipe));)
        is_copied = fwrite(block, 1, count, copy) == count;
    fclose(pipe);
    if (copy && fclose(copy) != 0) is_copied = false;
    besra_bytes bytes = {.data = (const uint8_t *)data, .size = size};
    besra_status status =
        is_copied && data ? parse(path, bytes, array, error) : BESRA_OUT_OF_MEMORY(error);
    free(data);
    return status;
}

besra_status besra_array_read(const char *path, besra_array *array, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, array);
    *array = (besra_array){0};
    BESRA_REQUIRE_POINTER(error, path);
    struct stat found;
    if (stat(path, &found) == 0 && S_ISFIFO(found.st_mode)) return read_pipe(path, array, error);
    besra_bytes bytes;
    BESRA_TRY(besra_file_load(path, &bytes, error));
    besra_status status = parse(path, bytes, array, error);
    besra_file_unload(&bytes);
    return status;
}

/* Spaces and a line feed pad it. */
size_t kit_npy_header(const besra_array *array, char header[KIT_MAX_NPY_HEADER]) {
    char shape[BESRA_MAX_RANK * sizeof "-9223372036854775808, "] = "";
    for (uint32_t axis = 0; axis < array->rank; axis++) {
        size_t length = strlen(shape);
        snprintf(shape + length, sizeof shape - length, "%" PRId64 ", ", array->dims[axis]);
    }
    int end = PREAMBLE_SIZE + snprintf(header + PREAMBLE_SIZE, KIT_MAX_NPY_HEADER - PREAMBLE_SIZE,
                                       "{'descr': '%s', 'fortran_order': False, 'shape': (%s)}",
                                       type_codes[array->type], shape);
    size_t size = (size_t)besra_round_up(end + 1, HEADER_ALIGNMENT);
    memset(header + end, ' ', size - (size_t)end);
    header[size - 1] = '\n';
    memcpy(header, MAGIC, MAGIC_SIZE);
    header[MAGIC_SIZE] = (char)((size - PREAMBLE_SIZE) & 0xff);
    header[MAGIC_SIZE + 1] = (char)((size - PREAMBLE_SIZE) >> 8);
    return size;
}

besra_status besra_array_write(besra_files *files, const char *path, besra_path_origin origin,
                               const besra_array *array, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, array);
    BESRA_REQUIRE(error,
                  (size_t)array->type < BESRA_COUNT(type_codes) && array->rank <= BESRA_MAX_RANK,
                  "%s: the array's type or rank is not valid", __func__);
    char header[KIT_MAX_NPY_HEADER];
    size_t header_size = kit_npy_header(array, header);
    besra_draft *draft;
    BESRA_TRY(besra_draft_create(files, path, origin, &draft, error));
    besra_status status = besra_draft_write(draft, header, header_size, error);
    if (status == BESRA_OK) status = besra_draft_write(draft, array->data, array->size, error);
    if (status == BESRA_OK) status = besra_draft_commit(draft, error);
    besra_draft_destroy(draft);
    return status;
}
