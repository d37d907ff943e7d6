/* Device names. */
#ifndef BESRA_ENGINE_DEVICES_H
#define BESRA_ENGINE_DEVICES_H

#include "backend/backend.h"

typedef struct {
    const besra_backend *backend;
    int index;
} besra_device;

/* "cpu", "cuda" or "cuda:N", which must exist. */
besra_status besra_device_find(const char *name, besra_device *out, besra_error *error);
/* As besra_cuda_is_expected. */
bool besra_device_expects_gpu(void);

#endif
