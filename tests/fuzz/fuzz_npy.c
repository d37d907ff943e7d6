/* A .npy file. An array that is accepted must have the size of its shape. */
#include <stdlib.h>

#include "base/npy.h"
#include "fuzz/small_model.h"
#include "graph/tensor.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    besra_npy_array array;
    if (besra_npy_parse((besra_bytes){data, size}, &array, NULL) != BESRA_OK) return 0;
    size_t expected = besra_type_size(array.type);
    for (uint32_t axis = 0; axis < array.rank; axis++) expected *= (size_t)array.dims[axis];
    if (array.size != expected) abort();
    free(array.data);
    return 0;
}
