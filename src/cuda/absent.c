/* The CUDA backend of a build without nvcc. */
#include "backend/backend.h"

static besra_status no_devices(int *count, besra_error *error) {
    *count = 0;
    return BESRA_FAIL(error, BESRA_ERR_DEVICE,
                      "this build of Besra has no CUDA backend; to use a GPU, install the CUDA "
                      "toolkit and build again");
}

const besra_backend besra_cuda_backend = {.count = no_devices};
