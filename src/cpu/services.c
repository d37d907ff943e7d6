/* Memory and the steps of post.h on the host. */
#include <stdlib.h>

#include "base/clock.h"
#include "cpu/post.h"

static besra_status host_open(int index, bool with_kernels, void **device, besra_error *error) {
    (void)index, (void)with_kernels, (void)error;
    *device = NULL;
    return BESRA_OK;
}

static void host_close(void *device) { (void)device; }

static besra_status host_allocate(void *device, besra_memory memory, size_t size, void **out,
                                  besra_error *error) {
    (void)device, (void)memory;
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

static besra_status host_check(void *device, const void *data, size_t size, besra_error *error) {
    (void)device, (void)data, (void)size, (void)error;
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

enum { SCAN_BLOCK = 16, SCAN_AHEAD = 1024 };

/* Nearly all scores are under the threshold, and this test of a block of them is vectorised. */
static bool any_reaches(const float *scores, float threshold) {
    int reached = 0;
#pragma GCC unroll 1
    for (int i = 0; i < SCAN_BLOCK; i++) reached |= -(scores[i] >= threshold);
    return reached;
}

static uint32_t gather_every_class(const besra_nms_call *call, int image, uint64_t *keys) {
    const besra_nms_job *job = &call->job;
    const besra_nms_source *source = &call->source;
    int64_t length = (int64_t)job->box_count * job->class_count, start = image * length;
    uint32_t count = 0;
    for (int64_t block = 0; block < length; block += SCAN_BLOCK) {
        __builtin_prefetch((const char *)source->scores +
                           BESRA_MIN(start + block + SCAN_AHEAD, start + length) *
                               (job->is_half ? 2 : 4));
        if (!job->is_half && block + SCAN_BLOCK <= length &&
            !any_reaches((const float *)source->scores + start + block, source->threshold.value))
            continue;
        for (int64_t at = block; at < BESRA_MIN(block + SCAN_BLOCK, length); at++) {
            float score = besra_load_real(source->scores, job->is_half, start + at);
            uint64_t key = besra_source_key(job, source, image, (uint32_t)at, score);
            if (key) keys[count++] = key;
        }
    }
    return count;
}

static uint32_t gather_best_class(const besra_nms_call *call, int image, uint64_t *keys) {
    uint32_t count = 0;
    for (int32_t box = 0; box < call->job.box_count; box++) {
        uint64_t key = besra_source_best_key(&call->job, &call->source, image, box, 0, 1);
        if (key) keys[count++] = key;
    }
    return count;
}

static besra_status host_nms(void *device, const besra_nms_call *call, void *stream,
                             besra_error *error) {
    (void)device, (void)stream, (void)error;
    const besra_nms_job *job = &call->job;
    const besra_nms_sink *sink = &call->sink;
    for (int image = 0; image < call->batch; image++) {
        besra_nms_tally *tally = &job->tallies[image];
        uint64_t *keys = job->keys + (int64_t)image * job->key_capacity;
        tally->key_count = call->source.best_class ? gather_best_class(call, image, keys)
                                                   : gather_every_class(call, image, keys);
        besra_cpu_suppress(job, image);
        for (int32_t row = 0; row < job->max_kept; row++)
            besra_sink_row(job, sink, image, row, tally->kept_count);
        if (sink->counts) sink->counts[image] = tally->kept_count;
        if (sink->truncated) sink->truncated[image] = (int32_t)tally->truncated;
    }
    for (int image = 0; sink->onnx_rows && image < call->batch; image++) {
        besra_onnx_place place = besra_sink_onnx_place(job, call->batch, image);
        for (int32_t row = 0; row < job->max_kept; row++)
            besra_sink_onnx_row(job, sink, image, row, place);
    }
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
    .check = host_check,
    .decode = host_decode,
    .compact = host_compact,
    .nms = host_nms,
    .time_nms = host_time_nms,
};
