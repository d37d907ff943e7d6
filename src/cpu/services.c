/* Memory and the steps of post.h on the host. */
#include <stdlib.h>

#include "base/clock.h"
#include "cpu/post.h"
#include "post/host.h"

static besra_status host_open(int index, bool with_kernels, void **device, besra_error *error) {
    (void)index, (void)with_kernels, (void)error;
    *device = NULL;
    return BESRA_OK;
}

static void host_close(void *device) { (void)device; }

static besra_status host_allocate(void *device, besra_memory memory, size_t size,
                                  const char *purpose, void **out, besra_error *error) {
    (void)device, (void)memory, (void)purpose;
    return posix_memalign(out, 64, size) == 0 ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

static void host_release(void *device, besra_memory memory, void *data) {
    (void)device, (void)memory;
    free(data);
}

static besra_status host_copy(void *device, void *to, const void *from, size_t size,
                              besra_error *error) {
    (void)device, (void)error;
    memcpy(to, from, size);
    return BESRA_OK;
}

static besra_status host_decode(void *device, const besra_decode_job *job, void *stream,
                                besra_error *error) {
    (void)device, (void)stream, (void)error;
    for (int64_t item = 0; item < job->item_count; item++) besra_decode_item(job, item);
    return BESRA_OK;
}

static besra_status host_compact(void *device, const besra_compact_job *job, int batch,
                                 void *stream, besra_error *error) {
    (void)device, (void)stream, (void)error;
    for (int image = 0; image < batch; image++) {
        int32_t passed = 0;
        for (int32_t row = 0; row < job->row_count; row++)
            if (besra_compact_passes(job, image, row, 0, 1) && passed++ < job->capacity)
                besra_compact_place(job, image, passed - 1, row, 0, 1);
        for (int32_t place = passed; place < job->capacity; place++)
            besra_compact_place(job, image, place, -1, 0, 1);
        besra_compact_report(job, image, passed);
    }
    return BESRA_OK;
}

static besra_status host_nms(void *device, const besra_nms_call *call, void *stream,
                             besra_error *error) {
    (void)device, (void)stream, (void)error;
    besra_host_nms_run(call);
    return BESRA_OK;
}

static besra_status host_time_nms(void *device, const besra_nms_call *call, double *times,
                                  size_t count, besra_error *error) {
    for (size_t i = 0; i < count; i++) {
        double start = besra_clock_ms();
        BESRA_TRY(host_nms(device, call, NULL, error));
        times[i] = besra_clock_ms() - start;
    }
    return BESRA_OK;
}

const besra_services besra_cpu_services = {
    .open = host_open,
    .close = host_close,
    .allocate = host_allocate,
    .release = host_release,
    .copy = host_copy,
    .decode = host_decode,
    .compact = host_compact,
    .nms = host_nms,
    .time_nms = host_time_nms,
};
