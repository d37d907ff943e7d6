/* The decoders of post.h. */
#include "api/post.h"

static besra_status run(const besra_post *post, const besra_array_rule *rules, size_t rule_count,
                        const besra_decode_job *job, void *stream, besra_error *error) {
    BESRA_TRY(besra_post_check_arrays(post, rules, rule_count, error));
    return job->item_count ? post->services->decode(post->device, job, stream, error) : BESRA_OK;
}

besra_status besra_decode_ssd(const besra_post *post, const besra_ssd_decode *decode, void *stream,
                              besra_error *error) {
    besra_ssd_decode d = {0};
    int64_t values;
    BESRA_TRY(besra_sized_read(&d, sizeof d, decode, "decode", error));
    BESRA_TRY(besra_check_batch(d.type, d.batch, error));
    if (!d.boxes_per_prior) d.boxes_per_prior = 1;
    BESRA_TRY(besra_count_elements("prior_count times boxes_per_prior", d.prior_count,
                                   d.boxes_per_prior, 4, &values, error));
    BESRA_REQUIRE(error, d.code >= 0 && d.code <= BESRA_SSD_TF_CENTRE,
                  "code is %d; expected a BESRA_SSD_ value", d.code);
    BESRA_REQUIRE(error,
                  d.prior_format == BESRA_BOXES_CORNERS || d.prior_format == BESRA_BOXES_CENTRE,
                  "prior_format is %d; expected a BESRA_BOXES_ value", d.prior_format);
    BESRA_REQUIRE(error, !d.reserved, "reserved is %u; expected 0", d.reserved);
    for (int i = 0; i < 4 && !d.variances.data; i++)
        BESRA_REQUIRE(error, isnormal(d.variance[i]),
                      "variance[%d] is %g; expected a factor such as 0.1, or 1 for none", i,
                      d.variance[i]);
    int64_t prior_values = (int64_t)(d.priors_per_image ? d.batch : 1) * d.prior_count * 4;
    const besra_array_rule rules[] = {
        BESRA_REQUIRED(d, offsets, d.batch * values, besra_real_size(d.type)),
        BESRA_REQUIRED(d, priors, prior_values, 4),
        BESRA_OPTIONAL(d, variances, prior_values, 4),
        BESRA_REQUIRED(d, boxes, d.batch * values, 4),
    };
    besra_decode_job job = {
        .kind = BESRA_DECODE_SSD,
        .item_count = d.batch * values / 4,
        .ssd = {.offsets = d.offsets.data,
                .priors = d.priors.data,
                .variances = d.variances.data,
                .boxes = d.boxes.data,
                .type = d.type,
                .prior_count = (int32_t)d.prior_count,
                .boxes_per_prior = (int32_t)d.boxes_per_prior,
                .priors_per_image = d.priors_per_image != 0,
                .centre_priors = d.prior_format == BESRA_BOXES_CENTRE,
                .clip = d.clip != 0,
                .code = d.code},
    };
    memcpy(job.ssd.variance, d.variance, sizeof d.variance);
    return run(post, rules, BESRA_COUNT(rules), &job, stream, error);
}

static besra_status check_function(const char *name, besra_score_function function,
                                   uint32_t classes, besra_error *error) {
    BESRA_REQUIRE(error, function >= 0 && function <= BESRA_SCORES_SOFTMAX,
                  "%s is %d; expected a BESRA_SCORES_ value", name, function);
    BESRA_REQUIRE(error, classes >= 1 && classes <= 1 << 24,
                  "class_count is %u; expected 1 to 2^24", classes);
    return BESRA_OK;
}

besra_status besra_decode_scores(const besra_post *post, const besra_score_decode *decode,
                                 void *stream, besra_error *error) {
    besra_score_decode d = {0};
    BESRA_TRY(besra_sized_read(&d, sizeof d, decode, "decode", error));
    BESRA_TRY(besra_check_batch(d.type, 1, error));
    BESRA_TRY(check_function("function", d.function, d.class_count, error));
    BESRA_REQUIRE(error, d.row_count <= UINT32_MAX, "row_count is %zu; expected under 2^32",
                  d.row_count);
    BESRA_REQUIRE(error, d.type == BESRA_F32 || !d.scores.data || d.scores.data != d.logits.data,
                  "scores is the same memory as logits, which only works for BESRA_F32");
    int64_t elements = (int64_t)d.row_count * d.class_count;
    const besra_array_rule rules[] = {
        BESRA_REQUIRED(d, logits, elements, besra_real_size(d.type)),
        BESRA_REQUIRED(d, scores, elements, 4),
    };
    besra_decode_job job = {
        .kind = BESRA_DECODE_SCORES,
        .item_count = d.function == BESRA_SCORES_SOFTMAX ? (int64_t)d.row_count : elements,
        .scores = {.logits = d.logits.data,
                   .scores = d.scores.data,
                   .type = d.type,
                   .class_count = (int32_t)d.class_count,
                   .function = d.function},
    };
    return run(post, rules, BESRA_COUNT(rules), &job, stream, error);
}

static besra_status read_yolo_form(const besra_yolo_decode *d, besra_level_form *form,
                                   besra_error *error) {
    BESRA_TRY(check_function("class_function", d->class_function, d->class_count, error));
    BESRA_REQUIRE(error, d->box >= 0 && d->box <= BESRA_YOLO_DECODED,
                  "box is %d; expected a besra_yolo_box value", d->box);
    BESRA_REQUIRE(error, d->anchor_count <= BESRA_YOLO_MAX_ANCHORS,
                  "anchor_count is %u; expected at most %d", d->anchor_count,
                  BESRA_YOLO_MAX_ANCHORS);
    BESRA_REQUIRE(error, d->bins <= 1024, "bins is %u; expected at most 1024", d->bins);
    BESRA_REQUIRE(error, isfinite(d->scale_xy), "scale_xy is not a finite number");
    BESRA_REQUIRE(error, d->box == BESRA_YOLO_DECODED || (d->stride_x > 0 && d->stride_y > 0),
                  "stride_x and stride_y are %g and %g; expected the size of a cell", d->stride_x,
                  d->stride_y);
    *form = (besra_level_form){.box = d->box,
                               .class_function = d->class_function,
                               .activated = d->activated != 0,
                               .objectness = !d->no_objectness,
                               .objectness_activated = d->activated != 0,
                               .bins = (int32_t)BESRA_MAX(d->bins, 1),
                               .anchor_count = (int32_t)BESRA_MAX(d->anchor_count, 1),
                               .class_count = (int32_t)d->class_count,
                               .scale_xy = d->scale_xy != 0 ? d->scale_xy : 1};
    if (d->box > BESRA_YOLO_GAUSSIAN) return BESRA_OK;
    BESRA_REQUIRE(error, d->anchors,
                  "anchors is NULL; this kind of box needs a width and a height for each");
    memcpy(form->anchors, d->anchors, (size_t)form->anchor_count * sizeof form->anchors[0]);
    return BESRA_OK;
}

static besra_status read_yolo_level(const besra_yolo_decode *d, besra_level *level,
                                    int64_t *elements, besra_error *error) {
    *level = (besra_level){.columns = (int32_t)d->grid.width,
                           .first_row = (int32_t)d->first_row,
                           .cell_width = d->stride_x,
                           .cell_height = d->stride_y};
    BESRA_TRY(read_yolo_form(d, &level->form, error));
    int32_t fields = besra_level_fields(&level->form);
    int32_t channels = level->form.anchor_count * fields;
    BESRA_REQUIRE(error, d->grid.width && d->grid.height, "grid is %ux%u; expected at least 1x1",
                  d->grid.width, d->grid.height);
    BESRA_TRY(besra_count_elements("the head's size", d->grid.width, d->grid.height,
                                   (uint64_t)channels, elements, error));
    int32_t cells = (int32_t)(d->grid.width * d->grid.height);
    level->cell_count = cells;
    BESRA_REQUIRE(
        error,
        !d->image_stride || (d->image_stride >= (size_t)*elements && d->image_stride <= INT32_MAX),
        "image_stride is %zu; expected at least this level's %lld elements, and under 2^31",
        d->image_stride, (long long)*elements);
    besra_plane plane = {.type = d->type};
    plane.image_stride = d->image_stride ? (int64_t)d->image_stride : *elements;
    BESRA_REQUIRE(error, d->layout >= 0 && d->layout <= BESRA_YOLO_AHWF,
                  "layout is %d; expected a besra_yolo_layout value", d->layout);
    plane.anchor_stride = d->layout == BESRA_YOLO_HWAF ? fields : cells * fields;
    plane.field_stride = d->layout == BESRA_YOLO_AFHW ? cells : 1;
    plane.cell_stride = d->layout == BESRA_YOLO_HWAF ? channels : fields;
    if (d->layout == BESRA_YOLO_AFHW) plane.cell_stride = 1;
    for (int64_t i = 0, first = 0; i < BESRA_PLANE_COUNT; i++) {
        if (d->head.data)
            plane.data = (const char *)d->head.data +
                         first * plane.field_stride * besra_real_size(plane.type);
        level->planes[i] = plane;
        first += besra_level_plane_fields(&level->form, (int)i);
    }
    return BESRA_OK;
}

besra_status besra_decode_yolo(const besra_post *post, const besra_yolo_decode *decode,
                               void *stream, besra_error *error) {
    besra_yolo_decode d = {0};
    besra_decode_job job = {.kind = BESRA_DECODE_YOLO};
    besra_level *level = &job.yolo.level;
    int64_t elements, pairs;
    BESRA_TRY(besra_sized_read(&d, sizeof d, decode, "decode", error));
    BESRA_TRY(besra_check_batch(d.type, d.batch, error));
    BESRA_TRY(read_yolo_level(&d, level, &elements, error));
    int64_t batch = d.batch;
    int64_t rows = (int64_t)level->cell_count * level->form.anchor_count;
    if (!d.row_count) d.row_count = (uint32_t)rows;
    BESRA_REQUIRE(error, d.first_row + rows <= d.row_count,
                  "row_count is %u; expected room for this level's %lld rows from first_row, %u",
                  d.row_count, (long long)rows, d.first_row);
    BESRA_TRY(besra_count_elements("row_count times class_count", d.row_count, d.class_count, 1,
                                   &pairs, error));
    const besra_array_rule rules[] = {
        BESRA_REQUIRED(d, head, (batch - 1) * level->planes[0].image_stride + elements,
                       besra_real_size(d.type)),
        BESRA_REQUIRED(d, boxes, batch * d.row_count * 4, 4),
        BESRA_REQUIRED(d, scores, batch * pairs, 4),
    };
    job.yolo.boxes = d.boxes.data;
    job.yolo.scores = d.scores.data;
    job.yolo.row_count = (int32_t)d.row_count;
    /* Eight floats are one sector of a GPU's memory. Each lane would repeat a softmax's sums. */
    job.yolo.lanes = post && post->device && d.class_function != BESRA_SCORES_SOFTMAX ? 8 : 1;
    job.item_count = batch * rows * job.yolo.lanes;
    return run(post, rules, BESRA_COUNT(rules), &job, stream, error);
}

besra_status besra_decode_centernet(const besra_post *post, const besra_centernet_decode *decode,
                                    void *stream, besra_error *error) {
    besra_centernet_decode d = {0};
    int64_t elements;
    BESRA_TRY(besra_sized_read(&d, sizeof d, decode, "decode", error));
    BESRA_TRY(besra_check_batch(d.type, d.batch, error));
    BESRA_TRY(besra_count_elements("the heat map's size", d.grid.width, d.grid.height,
                                   d.class_count, &elements, error));
    BESRA_REQUIRE(error, elements > 0, "grid is %ux%u and class_count %u; expected each at least 1",
                  d.grid.width, d.grid.height, d.class_count);
    BESRA_REQUIRE(error, d.stride > 0, "stride is %g; expected the size of a cell, usually 4",
                  d.stride);
    int64_t cells = (int64_t)d.batch * d.grid.width * d.grid.height;
    int real = besra_real_size(d.type);
    const besra_array_rule rules[] = {
        BESRA_REQUIRED(d, heat, d.batch * elements, real),
        BESRA_REQUIRED(d, sizes, 2 * cells, real),
        BESRA_OPTIONAL(d, offsets, 2 * cells, real),
        BESRA_REQUIRED(d, boxes, 4 * cells, 4),
        BESRA_REQUIRED(d, scores, d.batch * elements, 4),
    };
    besra_decode_job job = {
        .kind = BESRA_DECODE_CENTERNET,
        .item_count = d.batch * elements,
        .centernet = {.heat = d.heat.data,
                      .sizes = d.sizes.data,
                      .offsets = d.offsets.data,
                      .boxes = d.boxes.data,
                      .scores = d.scores.data,
                      .type = d.type,
                      .class_count = (int32_t)d.class_count,
                      .width = (int32_t)d.grid.width,
                      .height = (int32_t)d.grid.height,
                      .activated = d.activated != 0,
                      .stride = d.stride},
    };
    return run(post, rules, BESRA_COUNT(rules), &job, stream, error);
}
