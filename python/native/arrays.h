/* Where arrays keep their elements, and new NumPy arrays. */
#ifndef PYTHON_ARRAYS_H
#define PYTHON_ARRAYS_H

#include "native.h"

#include <besra/post.h>

extern const choice type_choices[]; /* NumPy's names for besra_type. */

enum { PICTURE_RANK = 3 };

/* A uint8 array of at most three axes. */
typedef struct {
    uint8_t *data;
    int rank;
    int64_t shape[PICTURE_RANK], strides[PICTURE_RANK];
} byte_array;

/* These two raise nothing: false means that the object is no such array. The first takes a NumPy
 * array, or a host array whose type has DLPack's C exchange API, as PyTorch's has. */
bool view_host_bytes(PyObject *array, byte_array *view);
bool view_capsule_bytes(PyObject *capsule, byte_array *view);

/* From an address and a size, or from a dense NumPy array. */
bool read_span(PyObject *value, besra_output *span);

/* A dense NumPy array over a bytearray's bytes from `offset` on. */
PyObject *array_over(PyObject *bytes, size_t offset, besra_type type, const int64_t *dims,
                     size_t rank);
/* A NumPy array with a copy of the data. */
PyObject *array_copy(const void *data, size_t size, besra_type type, const int64_t *dims,
                     size_t rank);
PyObject *tuple_of_dims(const int64_t *dims, size_t rank);

#endif
