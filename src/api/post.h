/* What the functions of post.h share. */
#ifndef BESRA_API_POST_H
#define BESRA_API_POST_H

#include "backend/backend.h"
#include "base/sized.h"

struct besra_post {
    const besra_services *services;
    void *device;
};

/* An array that a call uses, and what it must be. */
typedef struct {
    const char *name;
    const void *data;
    size_t size;
    int64_t elements;
    size_t element_size;
    bool is_optional;
} besra_array_rule;

#define BESRA_REQUIRED(owner, field, elements, element_size)                                       \
    { #field, (owner).field.data, (owner).field.size, elements, element_size, false }
#define BESRA_OPTIONAL(owner, field, elements, element_size)                                       \
    { #field, (owner).field.data, (owner).field.size, elements, element_size, true }

/* Each array must be long enough, aligned, and on the device. */
besra_status besra_post_check_arrays(const besra_post *post, const besra_array_rule *rules,
                                     size_t count, besra_error *error);
/* The type is FP32 or FP16, and the batch within what a launch takes. */
besra_status besra_post_check_batch(besra_type type, uint32_t batch, besra_error *error);
/* a * b * c, one image's elements, which kernels index with 32 bits. */
besra_status besra_post_count(const char *what, uint64_t a, uint64_t b, uint64_t c, int64_t *out,
                              besra_error *error);

#endif
