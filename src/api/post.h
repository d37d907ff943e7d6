/* What the functions of post.h share. */
#ifndef BESRA_API_POST_H
#define BESRA_API_POST_H

#include "backend/services.h"
#include "base/sized.h"
#include "post/arrays.h"

struct besra_post {
    const besra_services *services;
    void *device;
};

/* Each array must be long enough, aligned, and on the device. */
besra_status besra_post_check_arrays(const besra_post *post, const besra_array_rule *rules,
                                     size_t count, besra_error *error);

#endif
