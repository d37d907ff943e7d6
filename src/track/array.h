/* Arrays that keep their memory from frame to frame. */
#ifndef BESRA_TRACK_ARRAY_H
#define BESRA_TRACK_ARRAY_H

#include <stdlib.h>

#include "base/error.h"
#include "base/portable.h"

/* A zeroed one is empty. Release it with free(items). */
#define BESRA_ARRAY(type)                                                                          \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

/* `items` is the address of the array's pointer. */
static inline besra_status besra_array_reserve(void *items, size_t *capacity, size_t count,
                                               size_t item_size, besra_error *error) {
    if (count < *capacity) return BESRA_OK;
    void *data;
    memcpy(&data, items, sizeof data);
    data = reallocarray(data, 2 * count + 1, item_size);
    if (!data) return BESRA_OUT_OF_MEMORY(error);
    memcpy(items, &data, sizeof data);
    *capacity = 2 * count + 1;
    return BESRA_OK;
}

/* Makes space for that many items, and leaves the count as it is. */
#define BESRA_RESERVE(array, wanted, error)                                                        \
    besra_array_reserve(&(array).items, &(array).capacity, wanted, sizeof *(array).items, error)

#endif
