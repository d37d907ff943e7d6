/* The handle of post.h, its shared checks, and compaction. */
#include "api/post.h"

#include <stdlib.h>

#include "api/device.h"

enum { MAX_BATCH = 65535 };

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

besra_status besra_post_check_arrays(const besra_post *post, const besra_array_rule *rules,
                                     size_t count, besra_error *error) {
    BESRA_REQUIRE(error, post, "post is NULL");
    for (const besra_array_rule *rule = rules; rule < rules + count; rule++) {
        size_t needed = (size_t)rule->elements * rule->element_size;
        if (needed == 0 || (rule->is_optional && !rule->data && !rule->size)) continue;
        BESRA_REQUIRE(error, rule->data, "%s.data is NULL; expected %zu bytes", rule->name, needed);
        BESRA_REQUIRE(error, rule->size >= needed,
                      "%s.size is %zu; expected at least %zu bytes, for %lld elements of %zu",
                      rule->name, rule->size, needed, (long long)rule->elements,
                      rule->element_size);
        BESRA_REQUIRE(error, (uintptr_t)rule->data % rule->element_size == 0,
                      "%s.data is not aligned to %zu bytes", rule->name, rule->element_size);
        besra_status status = post->services->check(post->device, rule->data, needed, error);
        if (status == BESRA_OK) continue;
        besra_error_prefix(error, "%s", rule->name);
        return status;
    }
    return BESRA_OK;
}

besra_status besra_post_check_batch(besra_type type, uint32_t batch, besra_error *error) {
    BESRA_REQUIRE(error, type == BESRA_F32 || type == BESRA_F16,
                  "type is %d; expected BESRA_F32 or BESRA_F16", type);
    BESRA_REQUIRE(error, batch >= 1 && batch <= MAX_BATCH, "batch is %u; expected 1 to %d", batch,
                  MAX_BATCH);
    return BESRA_OK;
}

besra_status besra_post_count(const char *what, uint64_t a, uint64_t b, uint64_t c, int64_t *out,
                              besra_error *error) {
    uint64_t product;
    bool overflows =
        __builtin_mul_overflow(a, b, &product) || __builtin_mul_overflow(product, c, &product);
    /* A little under 2^31, so that a kernel can step past the end without overflowing. */
    const uint64_t limit = 2000000000;
    BESRA_REQUIRE(error, !overflows && product <= limit && a <= limit && b <= limit && c <= limit,
                  "%s is over the limit of %llu for one image", what, (unsigned long long)limit);
    *out = (int64_t)product;
    return BESRA_OK;
}

static besra_status read_compaction(const besra_compaction *given, besra_compaction *c,
                                    size_t *workspace_size, besra_error *error) {
    int64_t elements;
    *c = (besra_compaction){0};
    BESRA_TRY(besra_sized_read(c, sizeof *c, given, "compaction", error));
    BESRA_TRY(besra_post_check_batch(c->type, c->batch, error));
    if (!c->capacity) c->capacity = c->row_count;
    BESRA_TRY(besra_post_count("row_count or capacity times column_count",
                               BESRA_MAX(c->row_count, c->capacity), c->column_count, 1, &elements,
                               error));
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
    size_t real = besra_type_size(c.type);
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
        .is_half = c.type == BESRA_F16,
        .row_count = (int32_t)c.row_count,
        .column_count = (int32_t)c.column_count,
        .first_tested = (int32_t)c.first_tested,
        .tested_count = (int32_t)c.tested_count,
        .capacity = (int32_t)c.capacity,
        .threshold = {c.threshold, c.inclusive != 0},
    };
    return post->services->compact(post->device, &job, (int)c.batch, stream, error);
}
