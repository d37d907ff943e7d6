/* A device's memory, and the steps of post.h on it. */
#ifndef BESRA_BACKEND_SERVICES_H
#define BESRA_BACKEND_SERVICES_H

#include "base/error.h"
#include "post/compact.h"
#include "post/decode.h"

/* `device` is what open gave, or a runner's. */
typedef struct {
    besra_status (*open)(int index, bool with_kernels, void **device, besra_error *error);
    void (*close)(void *device);
    /* The purpose is for the message. */
    besra_status (*allocate)(void *device, besra_memory memory, size_t size, const char *purpose,
                             void **out, besra_error *error);
    void (*release)(void *device, besra_memory memory, void *data); /* NULL is allowed. */
    /* Blocks, and is ordered with the default stream. */
    besra_status (*copy)(void *device, void *to, const void *from, size_t size, besra_error *error);
    /* Whether kernels can reach all of it. NULL if they reach anything. */
    besra_status (*check)(void *device, const void *data, size_t size, besra_error *error);
    besra_status (*decode)(void *device, const besra_decode_job *job, void *stream,
                           besra_error *error);
    besra_status (*compact)(void *device, const besra_compact_job *job, int batch, void *stream,
                            besra_error *error);
    besra_status (*nms)(void *device, const besra_nms_call *call, void *stream, besra_error *error);
    besra_status (*time_nms)(void *device, const besra_nms_call *call, double *times, size_t count,
                             besra_error *error);
} besra_services;

#endif
