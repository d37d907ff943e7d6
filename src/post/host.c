#include "post/host.h"

#include "post/suppress.h"

enum { SCAN_BLOCK = 16, PREFETCH_DISTANCE = 1024 }; /* In scores. */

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
    int64_t length = (int64_t)job->box_count * job->class_count;
    int64_t start = image * length;
    uint32_t count = 0;
    for (int64_t block = 0; block < length; block += SCAN_BLOCK) {
        int64_t ahead = start + BESRA_MIN(block + PREFETCH_DISTANCE, length);
        __builtin_prefetch((const char *)source->scores + ahead * besra_real_size(job->type));
        if (job->type == BESRA_F32 && block + SCAN_BLOCK <= length &&
            !any_reaches((const float *)source->scores + start + block, source->threshold.value))
            continue;
        for (int64_t at = block; at < BESRA_MIN(block + SCAN_BLOCK, length); at++) {
            float score = besra_load_real(source->scores, job->type, start + at);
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

void besra_host_nms_run(const besra_nms_call *call) {
    const besra_nms_job *job = &call->job;
    const besra_nms_sink *sink = &call->sink;
    for (int image = 0; image < call->batch; image++) {
        besra_nms_tally *tally = &job->tallies[image];
        uint64_t *keys = job->keys + (int64_t)image * job->key_capacity;
        tally->key_count = call->source.best_class ? gather_best_class(call, image, keys)
                                                   : gather_every_class(call, image, keys);
        besra_host_suppress(job, image);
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
}

besra_status besra_host_nms(const besra_nms_options *options, const besra_nms_arrays *arrays,
                            besra_error *error) {
    besra_nms_call call;
    BESRA_TRY(besra_nms_prepare((besra_memory_checker){0}, options, arrays, &call, error));
    besra_host_nms_run(&call);
    return BESRA_OK;
}
