/* The first GPU and a queue on it, which a test program opens for its whole group. */
#ifndef TESTS_SUPPORT_CUDA_FIXTURE_H
#define TESTS_SUPPORT_CUDA_FIXTURE_H

#include "cuda/program.h"
#include "support/check.h"

static besra_cuda_device device;
static besra_cuda_queue queue;

static int open_device(void **state) {
    (void)state;
    CHECK(besra_cuda_device_open(&device, 0, true, &last_error));
    CHECK(besra_cuda_enter(&device, &last_error));
    CHECK(besra_cuda_queue_create(&queue, &last_error));
    return 0;
}

static int close_device(void **state) {
    (void)state;
    besra_cuda_queue_release(&queue);
    besra_cuda_leave(BESRA_OK);
    besra_cuda_device_close(&device);
    return 0;
}

#endif
