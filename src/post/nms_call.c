#include "post/nms_call.h"

#include "base/sized.h"

enum { WORKSPACE_ALIGNMENT = 16, LARGEST_EXACT_HALF = 2048 };

static const besra_nms_options default_options = {
    .struct_size = sizeof default_options,
    .batch = 1,
    .score_threshold = 0.25f,
    .background_class = -1,
    .iou_threshold = 0.45f,
    .beta = 0.6f,
    .sort_corners = 1,
    .soft_sigma = 0.5f,
    .max_detections = 300,
    .padding_class = -1,
    .class_type = BESRA_I32,
};

besra_status besra_nms_preset_options(besra_nms_preset preset, besra_nms_options *options,
                                      besra_error *error) {
    besra_nms_options o = default_options;
    switch (preset) {
    case BESRA_NMS_DEFAULT: break;
    case BESRA_NMS_BATCHED_TRT:
    case BESRA_NMS_SSD_TRT:
        o.clip = 1;
        o.class_type = BESRA_F32;
        o.max_detections = 100;
        break;
    case BESRA_NMS_EFFICIENT_TRT:
        o.score_threshold = o.iou_threshold = 0.5f;
        o.score_inclusive = o.iou_inclusive = 1;
        o.top_k = 5000;
        o.max_detections = 100;
        o.padding_class = 0;
        break;
    case BESRA_NMS_ONNX:
    case BESRA_NMS_TORCHVISION:
        o.score_threshold = -INFINITY;
        o.score_inclusive = 1;
        o.max_detections = 0;
        o.scores_by_class = o.sort_corners = preset == BESRA_NMS_ONNX;
        break;
    default:
        return BESRA_FAIL(error, BESRA_ERR_ARGUMENT, "preset is %d; expected a BESRA_NMS_ value",
                          preset);
    }
    *options = o;
    return BESRA_OK;
}

static besra_status check_overlap(const besra_nms_options *o, besra_error *error) {
    BESRA_REQUIRE(error, o->overlap >= 0 && o->overlap <= BESRA_OVERLAP_PROBIOU,
                  "overlap is %d; expected a BESRA_OVERLAP_ value", o->overlap);
    BESRA_REQUIRE(error, o->iou_threshold >= 0 && o->iou_threshold <= 1,
                  "iou_threshold is %g; expected 0 to 1", o->iou_threshold);
    BESRA_REQUIRE(error, o->iou_threshold > 0 || !o->iou_inclusive,
                  "iou_threshold is 0 with iou_inclusive, so that even boxes far apart would "
                  "suppress; expected more");
    BESRA_REQUIRE(error, o->overlap != BESRA_OVERLAP_DISTANCE || (o->beta > 0 && isfinite(o->beta)),
                  "beta is %g; expected a number above 0, usually 0.6", o->beta);
    BESRA_REQUIRE(error, o->sides >= 0 && o->sides <= BESRA_SIDES_PLUS_ONE_IN_AREAS,
                  "sides is %d; expected a BESRA_SIDES_ value", o->sides);
    BESRA_REQUIRE(error, o->overlap != BESRA_OVERLAP_PROBIOU || (!o->sides && !o->clip),
                  "sides or clip is set with BESRA_OVERLAP_PROBIOU; expected neither, since they "
                  "mean nothing for an oriented box");
    BESRA_REQUIRE(error, !o->agnostic || !o->max_per_class,
                  "max_per_class is %u with agnostic; expected max_detections alone there",
                  o->max_per_class);
    BESRA_REQUIRE(error, o->soft >= 0 && o->soft <= BESRA_SOFT_GAUSSIAN,
                  "soft is %d; expected a BESRA_SOFT_ value", o->soft);
    BESRA_REQUIRE(error, !o->soft || (o->overlap == BESRA_OVERLAP_IOU && o->score_threshold >= 0),
                  "soft needs an overlap of BESRA_OVERLAP_IOU and a score_threshold from 0 up");
    BESRA_REQUIRE(error,
                  o->soft != BESRA_SOFT_GAUSSIAN || (o->soft_sigma > 0 && isfinite(o->soft_sigma)),
                  "soft_sigma is %g; expected a number above 0, usually 0.5", o->soft_sigma);
    return BESRA_OK;
}

static besra_status read_options(const besra_nms_options *given, besra_nms_options *o,
                                 besra_error *error) {
    int64_t count;
    *o = default_options;
    BESRA_TRY(besra_sized_read(o, sizeof *o, given, "options", error));
    BESRA_TRY(besra_check_batch(o->type, o->batch, error));
    BESRA_REQUIRE(error, o->class_count >= 1, "class_count is 0; expected at least 1");
    BESRA_TRY(besra_count_elements("box_count times class_count", o->box_count, o->class_count, 1,
                                   &count, error));
    BESRA_TRY(besra_count_elements("max_detections", o->max_detections, 1, 1, &count, error));
    BESRA_REQUIRE(error,
                  o->box_format == BESRA_BOXES_CORNERS || o->box_format == BESRA_BOXES_CENTRE,
                  "box_format is %d; expected a BESRA_BOXES_ value", o->box_format);
    BESRA_REQUIRE(error, !isnan(o->score_threshold), "score_threshold is NaN; expected a number");
    BESRA_REQUIRE(error, o->background_class >= -1,
                  "background_class is %d; expected a class, or -1 for none", o->background_class);
    BESRA_REQUIRE(error,
                  o->class_type == BESRA_I32 || o->class_type == BESRA_F32 ||
                      o->class_type == BESRA_F16,
                  "class_type is %d; expected BESRA_I32, BESRA_F32 or BESRA_F16", o->class_type);
    return check_overlap(o, error);
}

static int32_t limit_of(uint32_t limit) {
    return limit && limit < INT32_MAX ? (int32_t)limit : INT32_MAX;
}

static besra_nms_job job_for(const besra_nms_options *o) {
    int32_t candidates = (int32_t)(o->box_count * (o->best_class ? 1 : o->class_count));
    int64_t class_limits = (int64_t)limit_of(o->max_per_class) * o->class_count;
    return (besra_nms_job){
        .box_count = (int32_t)o->box_count,
        .class_count = (int32_t)o->class_count,
        .key_capacity = candidates,
        .max_kept =
            (int32_t)(o->max_detections ? o->max_detections : BESRA_MIN(candidates, class_limits)),
        .top_k = limit_of(o->top_k),
        .top_k_per_class =
            o->top_k_per_class < o->box_count ? limit_of(o->top_k_per_class) : INT32_MAX,
        .max_per_class = limit_of(o->max_per_class),
        .type = o->type,
        .boxes_per_class = o->boxes_per_class != 0,
        .centre_boxes = o->box_format == BESRA_BOXES_CENTRE,
        .sort_corners = o->sort_corners != 0,
        .agnostic = o->agnostic != 0,
        .logits = o->logits != 0,
        .overlap = {.measure = o->overlap,
                    .threshold = o->iou_threshold,
                    .beta = o->beta,
                    .area_extra = o->sides != BESRA_SIDES_CONTINUOUS ? 1.0f : 0.0f,
                    .intersection_extra = o->sides == BESRA_SIDES_PLUS_ONE ? 1.0f : 0.0f,
                    .inclusive = o->iou_inclusive != 0},
        .soft = o->soft,
        .soft_sigma = o->soft_sigma,
        .soft_threshold = {.value = o->score_threshold, .inclusive = o->score_inclusive != 0},
    };
}

void *besra_bump_allocate(besra_bump_allocator *allocator, size_t count, size_t size) {
    void *part = allocator->base ? allocator->base + allocator->used : NULL;
    allocator->used +=
        (size_t)besra_round_up((int64_t)(count * size), (int64_t)allocator->alignment);
    return part;
}

static bool may_keep_many(const besra_nms_job *job) {
    return BESRA_MIN(BESRA_MIN(job->max_kept, job->top_k), job->key_capacity) > BESRA_FEW_KEPT;
}

void besra_nms_lay_out(besra_nms_job *job, int batch, bool counts_classes,
                       besra_bump_allocator *workspace) {
    size_t images = (size_t)batch;
    size_t keys = images * (size_t)job->key_capacity;
    size_t classes = images * (size_t)job->class_count;
    job->tallies = besra_bump_allocate(workspace, images, sizeof *job->tallies);
    job->keys = besra_bump_allocate(workspace, keys, sizeof *job->keys);
    job->kept = besra_bump_allocate(workspace, images * (size_t)job->max_kept, sizeof *job->kept);
    job->class_cutoffs = besra_bump_allocate(workspace, classes, sizeof *job->class_cutoffs);
    job->class_tallies = besra_bump_allocate(workspace, classes, sizeof *job->class_tallies);
    if (!counts_classes) job->class_tallies = NULL;
    if (job->overlap.measure == BESRA_OVERLAP_PROBIOU) {
        job->top_k = BESRA_MIN(BESRA_MIN(job->top_k, job->key_capacity), BESRA_MOST_ORIENTED);
        job->oriented =
            besra_bump_allocate(workspace, images * (size_t)job->top_k, sizeof *job->oriented);
        return;
    }
    if (job->soft || !may_keep_many(job)) return;
    job->spare_keys = besra_bump_allocate(workspace, keys, sizeof *job->spare_keys);
    job->index_heads = besra_bump_allocate(workspace, keys, sizeof *job->index_heads);
}

besra_status besra_nms_check_size(const besra_nms_job *job, besra_error *error) {
    BESRA_REQUIRE(error, job->key_capacity <= BESRA_MOST_KEYS_FOR_MANY || !may_keep_many(job),
                  "there are %d boxes times classes in one image, and over %d of them may be kept; "
                  "expected at most %d for that. Set `max_detections` from 1 to %d",
                  job->key_capacity, BESRA_FEW_KEPT, BESRA_MOST_KEYS_FOR_MANY, BESRA_FEW_KEPT);
    return BESRA_OK;
}

static size_t workspace_size_of(besra_nms_job job, uint32_t batch) {
    besra_bump_allocator sizes = {.alignment = WORKSPACE_ALIGNMENT};
    besra_nms_lay_out(&job, (int)batch, true, &sizes);
    return sizes.used;
}

besra_status besra_nms_measure(const besra_nms_options *options, size_t *workspace_size,
                               size_t *output_rows, besra_error *error) {
    besra_nms_options o;
    BESRA_TRY(read_options(options, &o, error));
    besra_nms_job job = job_for(&o);
    BESRA_TRY(besra_nms_check_size(&job, error));
    if (workspace_size) *workspace_size = workspace_size_of(job, o.batch);
    if (output_rows) *output_rows = (size_t)job.max_kept;
    return BESRA_OK;
}

static bool counts_classes(const besra_nms_options *o, const besra_nms_arrays *a) {
    return o->max_per_class || o->top_k_per_class || a->onnx_rows.data;
}

static besra_status check_arrays(besra_memory_checker checker, const besra_nms_options *o,
                                 const besra_nms_arrays *a, const besra_nms_job *job,
                                 besra_error *error) {
    BESRA_REQUIRE(error, !a->reserved, "reserved is %u; expected 0", a->reserved);
    BESRA_REQUIRE(
        error, !a->class_ids.data || (o->class_count == 1 && !counts_classes(o, a)),
        "class_ids needs a class_count of 1, and no max_per_class, top_k_per_class or onnx_rows");
    BESRA_REQUIRE(error, a->class_ids.data || o->background_class < (int64_t)o->class_count,
                  "background_class is %d; expected less than class_count, %u, or -1",
                  o->background_class, o->class_count);
    bool is_oriented = o->overlap == BESRA_OVERLAP_PROBIOU;
    BESRA_REQUIRE(error, is_oriented == (a->angles.data != NULL) || !o->box_count,
                  "angles is %s; expected them with BESRA_OVERLAP_PROBIOU, and only then",
                  is_oriented ? "missing" : "given");
    bool classes_in_half = (a->kept_classes.data && o->class_type == BESRA_F16) ||
                           (a->ssd_rows.data && job->type == BESRA_F16);
    BESRA_REQUIRE(error,
                  !classes_in_half || (!a->class_ids.data && o->class_count <= LARGEST_EXACT_HALF),
                  "class_type or ssd_rows would hold classes as FP16, which is exact only up to "
                  "%d; use BESRA_I32",
                  LARGEST_EXACT_HALF);
    int64_t batch = o->batch;
    int64_t boxes = batch * o->box_count;
    int64_t rows = batch * job->max_kept;
    int real = besra_real_size(o->type);
    const besra_array_rule rules[] = {
        BESRA_REQUIRED(*a, boxes, boxes * (o->boxes_per_class ? o->class_count : 1) * 4, real),
        BESRA_REQUIRED(*a, scores, boxes * o->class_count, real),
        BESRA_OPTIONAL(*a, angles, boxes, real),
        BESRA_OPTIONAL(*a, class_ids, boxes, 4),
        BESRA_OPTIONAL(*a, box_counts, batch, 4),
        BESRA_OPTIONAL(*a, counts, batch, 4),
        BESRA_OPTIONAL(*a, truncated, batch, 4),
        BESRA_OPTIONAL(*a, kept_boxes, rows * 4, real),
        BESRA_OPTIONAL(*a, kept_scores, rows, real),
        BESRA_OPTIONAL(*a, kept_classes, rows, o->class_type == BESRA_F16 ? 2 : 4),
        BESRA_OPTIONAL(*a, kept_indices, rows, 4),
        BESRA_OPTIONAL(*a, ssd_rows, rows * 7, real),
        BESRA_OPTIONAL(*a, onnx_rows, rows * 3, 8),
        BESRA_REQUIRED(*a, workspace,
                       (int64_t)workspace_size_of(*job, o->batch) / WORKSPACE_ALIGNMENT,
                       WORKSPACE_ALIGNMENT),
    };
    return besra_check_arrays(checker, rules, BESRA_COUNT(rules), error);
}

static float logit_of(double probability) {
    if (probability <= 0) return -INFINITY;
    if (probability >= 1) return INFINITY;
    return (float)log(probability / (1 - probability));
}

/* Logits are compared with the threshold's own logit, so that only kept scores need a sigmoid. */
static besra_threshold source_threshold(const besra_nms_options *o) {
    return (besra_threshold){.value = o->logits ? logit_of(o->score_threshold) : o->score_threshold,
                             .inclusive = o->score_inclusive != 0};
}

besra_status besra_nms_prepare(besra_memory_checker checker, const besra_nms_options *options,
                               const besra_nms_arrays *arrays, besra_nms_call *call,
                               besra_error *error) {
    besra_nms_options o;
    besra_nms_arrays a = {0};
    BESRA_TRY(read_options(options, &o, error));
    BESRA_TRY(besra_sized_read(&a, sizeof a, arrays, "arrays", error));
    *call = (besra_nms_call){
        .batch = (int)o.batch,
        .job = job_for(&o),
        .source = {.scores = a.scores.data,
                   .box_counts = a.box_counts.data,
                   .threshold = source_threshold(&o),
                   .by_class = o.scores_by_class != 0,
                   .best_class = o.best_class != 0,
                   .background_class = o.background_class,
                   .skip_outside = o.skip_outside != 0},
        .sink = {.counts = a.counts.data,
                 .truncated = a.truncated.data,
                 .indices = a.kept_indices.data,
                 .boxes = a.kept_boxes.data,
                 .scores = a.kept_scores.data,
                 .classes = a.kept_classes.data,
                 .ssd_rows = a.ssd_rows.data,
                 .onnx_rows = a.onnx_rows.data,
                 .clip = o.clip != 0,
                 .padding_class = o.padding_class,
                 .class_type = o.class_type},
    };
    BESRA_TRY(besra_nms_check_size(&call->job, error));
    BESRA_TRY(check_arrays(checker, &o, &a, &call->job, error));
    call->job.boxes = a.boxes.data;
    call->job.angles = a.angles.data;
    call->job.class_ids = a.class_ids.data;
    besra_bump_allocator workspace = {.base = a.workspace.data, .alignment = WORKSPACE_ALIGNMENT};
    besra_nms_lay_out(&call->job, call->batch, counts_classes(&o, &a), &workspace);
    return BESRA_OK;
}
