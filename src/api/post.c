/* The handle of post.h, compaction and NMS. */
#include "api/post.h"

#include <stdlib.h>

#include "engine/devices.h"
#include "post/nms_call.h"

besra_status besra_post_create(const char *device, besra_post **out, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    besra_device found;
    BESRA_TRY(besra_device_find(device, &found, error));
    besra_post *post = calloc(1, sizeof *post);
    if (!post) return BESRA_OUT_OF_MEMORY(error);
    post->services = found.backend->services;
    besra_status status = post->services->open(found.index, true, &post->device, error);
    if (status == BESRA_OK)
        *out = post;
    else
        free(post);
    return status;
}

void besra_post_destroy(besra_post *post) {
    if (!post) return;
    post->services->close(post->device);
    free(post);
}

static besra_memory_checker checker_of(const besra_post *post) {
    return (besra_memory_checker){.check = post->services->check, .device = post->device};
}

besra_status besra_post_check_arrays(const besra_post *post, const besra_array_rule *rules,
                                     size_t count, besra_error *error) {
    BESRA_REQUIRE(error, post, "post is NULL");
    return besra_check_arrays(checker_of(post), rules, count, error);
}

static besra_status read_compaction(const besra_compaction *given, besra_compaction *c,
                                    size_t *workspace_size, besra_error *error) {
    int64_t elements;
    *c = (besra_compaction){0};
    BESRA_TRY(besra_sized_read(c, sizeof *c, given, "compaction", error));
    BESRA_TRY(besra_check_batch(c->type, c->batch, error));
    if (!c->capacity) c->capacity = c->row_count;
    BESRA_TRY(besra_count_elements("row_count or capacity times column_count",
                                   BESRA_MAX(c->row_count, c->capacity), c->column_count, 1,
                                   &elements, error));
    BESRA_REQUIRE(error,
                  c->first_tested < c->column_count &&
                      c->tested_count <= c->column_count - c->first_tested,
                  "first_tested is %u and tested_count %u; expected them within column_count, %u",
                  c->first_tested, c->tested_count, c->column_count);
    BESRA_REQUIRE(error, !isnan(c->threshold), "threshold is NaN; expected a number");
    if (!c->tested_count) c->tested_count = c->column_count - c->first_tested;
    *workspace_size = c->batch * (size_t)besra_ceil_div(c->row_count, 32) * sizeof(uint32_t);
    return BESRA_OK;
}

besra_status besra_compact_workspace_size(const besra_post *post,
                                          const besra_compaction *compaction, size_t *size,
                                          besra_error *error) {
    BESRA_REQUIRE_POINTER(error, post);
    BESRA_REQUIRE_POINTER(error, size);
    besra_compaction checked;
    return read_compaction(compaction, &checked, size, error);
}

besra_status besra_compact(const besra_post *post, const besra_compaction *compaction, void *stream,
                           besra_error *error) {
    besra_compaction c;
    size_t workspace_size;
    BESRA_TRY(read_compaction(compaction, &c, &workspace_size, error));
    int64_t batch = c.batch;
    int real = besra_real_size(c.type);
    const besra_array_rule rules[] = {
        BESRA_REQUIRED(c, rows, batch * c.row_count * c.column_count, real),
        BESRA_REQUIRED(c, counts, batch, 4),
        BESRA_OPTIONAL(c, kept, batch * c.capacity * c.column_count, real),
        BESRA_OPTIONAL(c, indices, batch * c.capacity, 4),
        BESRA_OPTIONAL(c, truncated, batch, 4),
        BESRA_REQUIRED(c, workspace, (int64_t)workspace_size / 4, 4),
    };
    BESRA_TRY(besra_post_check_arrays(post, rules, BESRA_COUNT(rules), error));
    BESRA_REQUIRE(error, !c.kept.data || c.kept.data != c.rows.data,
                  "kept is the same memory as rows; compaction does not work in place");
    besra_compact_job job = {
        .rows = c.rows.data,
        .kept = c.kept.data,
        .counts = c.counts.data,
        .indices = c.indices.data,
        .truncated = c.truncated.data,
        .marks = c.workspace.data,
        .type = c.type,
        .row_count = (int32_t)c.row_count,
        .column_count = (int32_t)c.column_count,
        .first_tested = (int32_t)c.first_tested,
        .tested_count = (int32_t)c.tested_count,
        .capacity = (int32_t)c.capacity,
        .threshold = {.value = c.threshold, .inclusive = c.inclusive != 0},
    };
    return post->services->compact(post->device, &job, (int)c.batch, stream, error);
}

besra_status besra_nms_options_init(besra_nms_options *options, size_t size,
                                    besra_nms_preset preset, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, options);
    besra_nms_options ours;
    BESRA_TRY(besra_nms_preset_options(preset, &ours, error));
    besra_sized_init(options, size, &ours, sizeof ours);
    return BESRA_OK;
}

besra_status besra_nms_sizes(const besra_post *post, const besra_nms_options *options,
                             size_t *workspace_size, size_t *output_rows, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, post);
    return besra_nms_measure(options, workspace_size, output_rows, error);
}

besra_status besra_nms(const besra_post *post, const besra_nms_options *options,
                       const besra_nms_arrays *arrays, void *stream, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, post);
    besra_nms_call call;
    BESRA_TRY(besra_nms_prepare(checker_of(post), options, arrays, &call, error));
    return post->services->nms(post->device, &call, stream, error);
}

besra_status besra_nms_time(const besra_post *post, const besra_nms_options *options,
                            const besra_nms_arrays *arrays, double *times, size_t count,
                            besra_error *error) {
    BESRA_REQUIRE_POINTER(error, post);
    BESRA_REQUIRE_POINTER(error, times);
    besra_nms_call call;
    BESRA_TRY(besra_nms_prepare(checker_of(post), options, arrays, &call, error));
    return post->services->time_nms(post->device, &call, times, count, error);
}
