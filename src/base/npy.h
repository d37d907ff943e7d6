/* Reading NumPy's .npy files, versions 1 to 3, as numpy.lib.format describes them. */
#ifndef BESRA_BASE_NPY_H
#define BESRA_BASE_NPY_H

#include "base/file.h"

typedef struct {
    besra_type type; /* float64 is read as BESRA_F32. */
    uint32_t rank;
    int64_t dims[BESRA_MAX_RANK];
    void *data; /* Row-major, from malloc. NULL after a failure. */
    size_t size;
} besra_npy_array;

/* Its messages do not name the file. */
besra_status besra_npy_parse(besra_bytes file, besra_npy_array *array, besra_error *error);

#endif
