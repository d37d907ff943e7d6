/* NumPy's .npy files. Each function prints what is wrong, and returns an exit status. */
#ifndef CLI_NPY_H
#define CLI_NPY_H

#include <besra/besra.h>

typedef struct {
    besra_tensor_info info;
    void *data; /* Row-major, in the host's byte order. Free it, even after a failure. */
} cli_array;

/* FP64 is read as FP32. */
int cli_npy_read(const char *path, cli_array *array);
/* Between FP16 and FP32. Any other change of type is an error. */
int cli_array_convert(const char *path, cli_array *array, besra_type type);

typedef struct {
    char text[BESRA_MAX_RANK * 22 + 4];
} cli_shape_text;
cli_shape_text cli_format_shape(const int64_t *dims, uint32_t rank); /* "1x3x416x416" */
const char *cli_type_name(besra_type type);

#endif
