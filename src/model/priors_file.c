/* Priors, as numpy.save writes them. */
#include <stdlib.h>

#include "base/file.h"
#include "base/portable.h"
#include "model/settings.h"

static besra_status parse(besra_region *region, besra_bytes file, besra_numbers *priors,
                          besra_error *error) {
    char header[256] = "";
    size_t start = file.size >= 10 && memcmp(file.data, "\x93NUMPY\x01", 7) == 0
                       ? 10 + (file.data[8] | (size_t)file.data[9] << 8)
                       : SIZE_MAX;
    if (start > file.size)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "is no .npy file; write the priors with numpy.save");
    memcpy(header, file.data + 10, BESRA_MIN(start - 10, sizeof header - 1));
    size_t size = strstr(header, "'<f4'") ? 4 : strstr(header, "'<f8'") ? 8 : 0;
    const char *shape = strchr(header, '('), *end = shape ? strstr(shape, ", 4)") : NULL;
    if (shape && strncmp(shape, "(1, ", 4) == 0 && end > shape + 4) shape += 3;
    char *after = NULL;
    uint64_t count = end ? strtoull(shape + 1, &after, 10) : 0;
    if (!size || !count || after != end || count != (file.size - start) / (4 * size))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "holds %zu bytes of %.*s; expected a whole array of float32 or float64 "
                          "with the shape (N, 4)",
                          file.size - start, (int)strcspn(header, "}") + 1, header);
    bool by_columns = strstr(header, "True") != NULL;
    float *values = BESRA_NEW(region, float, 4 * count);
    if (!values) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < 4 * count; i++) {
        double wide = 0;
        memcpy(size == 4 ? (void *)&values[i] : &wide,
               file.data + start + size * (by_columns ? i % 4 * count + i / 4 : i), size);
        if (size == 8) values[i] = (float)fmax(fmin(wide, 1e30), -1e30);
        if (!(fabsf(values[i]) <= 8))
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                              "prior %zu has %g; expected centres and sizes as fractions of the "
                              "input, not pixels",
                              i / 4, values[i]);
    }
    *priors = (besra_numbers){values, 4 * (int64_t)count};
    return BESRA_OK;
}

besra_status besra_priors_read(besra_region *region, const char *path, besra_numbers *priors,
                               besra_error *error) {
    besra_bytes file;
    BESRA_TRY(besra_file_load(path, &file, error));
    besra_status status = parse(region, file, priors, error);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", path);
    besra_file_unload(&file);
    return status;
}

void besra_priors_to_corners(const float *centres, int64_t count, bool y_first, float *corners) {
    for (int64_t i = 0; i < 4 * count; i++)
        corners[i ^ y_first] = centres[i & ~2] + centres[i | 2] * (i & 2 ? 0.5f : -0.5f);
}
