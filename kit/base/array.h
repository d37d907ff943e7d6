/* Arrays that grow by one item at a time. Start from NULL and a count of 0, and free them. */
#ifndef KIT_BASE_ARRAY_H
#define KIT_BASE_ARRAY_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

/* The capacity is the next power of two, so it need not be stored. `array` is the address of the
 * pointer to the items. */
static inline besra_status kit_array_append(void *array, size_t *count, const void *item,
                                            size_t item_size, besra_error *error) {
    char *items;
    memcpy(&items, array, sizeof items);
    bool is_full = (*count & (*count - 1)) == 0;
    if (is_full) {
        items = reallocarray(items, *count ? 2 * *count : 1, item_size);
        if (!items) return BESRA_OUT_OF_MEMORY(error);
        memcpy(array, &items, sizeof items);
    }
    memcpy(items + *count * item_size, item, item_size);
    ++*count;
    return BESRA_OK;
}

#define KIT_APPEND(items, count, item, error)                                                      \
    kit_array_append(&(items), &(count), 1 ? &(item) : (items), sizeof(item), error)

#endif
