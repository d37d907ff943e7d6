/* Checking the arrays that a call of post.h is given. */
#ifndef BESRA_POST_ARRAYS_H
#define BESRA_POST_ARRAYS_H

#include "base/error.h"
#include "base/portable.h"

/* An array that a call uses, and what it must be. */
typedef struct {
    const char *name;
    const void *data;
    size_t size;
    int64_t elements;
    int element_size;
    bool is_optional;
} besra_array_rule;

#define BESRA_ARRAY_RULE(owner, field, count, bytes, optional)                                     \
    {                                                                                              \
        .name = #field, .data = (owner).field.data, .size = (owner).field.size,                    \
        .elements = (count), .element_size = (bytes), .is_optional = (optional)                    \
    }
#define BESRA_REQUIRED(owner, field, count, bytes)                                                 \
    BESRA_ARRAY_RULE(owner, field, count, bytes, false)
#define BESRA_OPTIONAL(owner, field, count, bytes)                                                 \
    BESRA_ARRAY_RULE(owner, field, count, bytes, true)

/* Fails unless a device's kernels can reach all of some memory. `check` is NULL for the host. */
typedef struct {
    besra_status (*check)(void *device, const void *data, size_t size, besra_error *error);
    void *device;
} besra_memory_checker;

/* Each array must be long enough, aligned, and on the device. */
besra_status besra_check_arrays(besra_memory_checker checker, const besra_array_rule *rules,
                                size_t count, besra_error *error);
/* The type is FP32 or FP16, and the batch within what a launch takes. */
besra_status besra_check_batch(besra_type type, uint32_t batch, besra_error *error);
/* a * b * c, one image's elements, which kernels index with 32 bits. */
besra_status besra_count_elements(const char *what, uint64_t a, uint64_t b, uint64_t c,
                                  int64_t *out, besra_error *error);

#endif
