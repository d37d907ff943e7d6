/* The priors that a user gives for an SSD. */
#include "model/priors.h"

#include <stdlib.h>

#include "base/npy.h"
#include "post/box.h"

#define LARGEST_FRACTION 8.0f /* Anything larger is surely in pixels. */
enum { FEWEST_TO_JUDGE = 64 };

besra_status besra_priors_check(besra_numbers priors, besra_error *error) {
    const float *values = priors.values;
    for (int64_t i = 0; i < priors.count; i++)
        if (!(fabsf(values[i]) <= LARGEST_FRACTION))
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                              "prior %lld has %g; expected centres and sizes as fractions of the "
                              "input, not pixels",
                              (long long)(i / 4), values[i]);
    /* At the right or the bottom, some prior is smaller than its centre's coordinate. */
    bool are_corners = priors.count >= (int64_t)4 * FEWEST_TO_JUDGE;
    for (int64_t i = 0; i < priors.count; i += 4)
        are_corners &= values[i + 2] > values[i] && values[i + 3] > values[i + 1];
    if (!are_corners) return BESRA_OK;
    return BESRA_FAIL(
        error, BESRA_ERR_MALFORMED,
        "the priors are corners; expected each one's centre x and y, width and height");
}

static besra_status take_array(besra_region *region, const besra_npy_array *array,
                               besra_numbers *priors, besra_error *error) {
    bool is_table = array->rank == 2 || (array->rank == 3 && array->dims[0] == 1);
    if (array->type != BESRA_F32 || !is_table || array->dims[array->rank - 1] != 4 || !array->size)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "has another type or shape; expected an array of float32 or float64 with "
                          "the shape (N, 4)");
    const float *values = array->data;
    size_t count = array->size / sizeof *values;
    BESRA_TRY(besra_priors_check((besra_numbers){values, (int64_t)count}, error));
    priors->values = besra_region_copy(region, values, array->size);
    priors->count = (int64_t)count;
    return priors->values ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

besra_status besra_priors_read(besra_file_list *files, const char *path, besra_numbers *priors,
                               besra_error *error) {
    BESRA_TRY(besra_file_list_add(files, path, error));
    besra_bytes file;
    BESRA_TRY(besra_file_load(path, &file, error));
    besra_npy_array array;
    besra_status status = besra_npy_parse(file, &array, error);
    if (status == BESRA_OK) status = take_array(files->region, &array, priors, error);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", path);
    free(array.data);
    besra_file_unload(&file);
    return status;
}

void besra_priors_to_corners(const float *centres, int64_t count, bool y_first, float *corners) {
    int x = y_first ? 1 : 0;
    int y = 1 - x;
    for (int64_t i = 0; i < count; i++) {
        const float *centre = centres + 4 * i;
        besra_box box = besra_box_from_centre(centre[x], centre[y], centre[2 + x], centre[2 + y]);
        memcpy(corners + 4 * i, &box, sizeof box);
    }
}
