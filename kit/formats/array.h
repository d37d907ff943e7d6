/* The header of a .npy file, for what makes one in memory. */
#ifndef KIT_FORMATS_ARRAY_H
#define KIT_FORMATS_ARRAY_H

#include <besra/kit/formats.h>

enum { KIT_MAX_NPY_HEADER = 384 };

/* Returns its size, which keeps the data after it aligned to 64 bytes. */
size_t kit_npy_header(const besra_array *array, char header[KIT_MAX_NPY_HEADER]);

#endif
