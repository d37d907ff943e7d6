/* The outputs of a graph's own NMS, for besra_engine_run. They are computed on the host. */
#include "import/tensorflow/source.h"
#include "post/decode.h"
#include "post/host.h"

typedef enum { BOXES, SCORES, CLASSES, COUNTS, ROLE_COUNT } role;

typedef struct {
    besra_tail tail;
    const tf_detector *detector;
    besra_nms_options options;
    besra_nms_arrays arrays;
    int32_t *counts;
    float *results[ROLE_COUNT];
    int passed_count;
    besra_value **passed; /* The outputs that the graph computes itself. */
} nms_tail;

const char *const *tf_nms_output_names(tf_ending ending) {
    static const char *const api[] = {"detection_boxes", "detection_scores", "detection_classes",
                                      "num_detections"};
    static const char *const lite[] = {TF_LITE_OP, TF_LITE_OP ":1", TF_LITE_OP ":2",
                                       TF_LITE_OP ":3"};
    return ending == TF_LITE_OUTPUTS ? lite : api;
}

static role role_of(tf_ending ending, const char *name) {
    static const role of_lite[] = {BOXES, CLASSES, SCORES, COUNTS};
    int index = 0;
    while (index < COUNTS && strcmp(tf_nms_output_names(ending)[index], name) != 0) index++;
    return ending == TF_LITE_OUTPUTS ? of_lite[index] : (role)index;
}

static void decode(const nms_tail *n, const void *offsets, const void *logits) {
    const besra_ssd_head *ssd = &n->detector->ssd;
    int64_t rows = (int64_t)n->options.batch * n->options.box_count;
    besra_ssd_job boxes = {.offsets = offsets,
                           .priors = n->detector->priors,
                           .boxes = (float *)n->arrays.boxes.data,
                           .type = BESRA_F32,
                           .prior_count = (int32_t)ssd->row_count,
                           .boxes_per_prior = 1,
                           .clip = ssd->rule.clips,
                           .code = ssd->rule.y_first ? BESRA_SSD_TF_CENTRE : BESRA_SSD_CENTRE_SIZE};
    memcpy(boxes.variance, ssd->rule.variances, sizeof boxes.variance);
    for (int64_t row = 0; row < rows; row++) besra_ssd_item(&boxes, row);

    besra_scores_job scores = {.logits = logits,
                               .scores = (float *)n->arrays.scores.data,
                               .type = BESRA_F32,
                               .class_count = (int32_t)ssd->column_count,
                               .function = ssd->function};
    int64_t items = ssd->function == BESRA_SCORES_SOFTMAX ? rows : rows * ssd->column_count;
    for (int64_t item = 0; item < items; item++) besra_scores_item(&scores, item);
}

static besra_status run(besra_tail *tail, const besra_tensor *given, besra_error *error) {
    const nms_tail *n = (const nms_tail *)tail;
    const tf_detector *d = n->detector;
    for (int i = 0; i < n->passed_count; i++)
        memcpy((void *)n->passed[i]->constant, given[i].data, given[i].size);
    decode(n, given[n->passed_count].data, given[n->passed_count + 1].data);
    BESRA_TRY(besra_host_nms(&n->options, &n->arrays, error));
    /* The API's classes count from 1, and Lite's from 0. Padding has the first class. */
    float first_class = d->ending == TF_DETECTION_API_OUTPUTS ? 1 : 0;
    for (size_t row = 0; row < (size_t)n->options.batch * n->options.max_detections; row++) {
        float *box = n->results[BOXES] + 4 * row, x_first[4];
        memcpy(x_first, box, sizeof x_first);
        for (int i = 0; i < 4; i++) box[i] = x_first[i ^ d->ssd.rule.y_first];
        n->results[CLASSES][row] += first_class - (float)d->ssd.has_background;
    }
    for (uint32_t i = 0; i < n->options.batch; i++) n->results[COUNTS][i] = (float)n->counts[i];
    return BESRA_OK;
}

static void set_options(besra_builder *b, const tf_detector *d, int64_t batch,
                        besra_nms_options *o) {
    BESRA_BUILD_CHECK(b, besra_nms_preset_options(BESRA_NMS_DEFAULT, o, b->error));
    o->batch = (uint32_t)batch;
    o->box_count = (uint32_t)d->ssd.row_count, o->class_count = (uint32_t)d->ssd.column_count;
    o->score_threshold = d->ssd.head.score.value,
    o->score_inclusive = d->ssd.head.score.inclusive != 0;
    o->iou_threshold = d->ssd.head.overlap.threshold;
    o->background_class = d->ssd.has_background ? 0 : -1, o->padding_class = d->ssd.has_background;
    o->best_class = d->ssd.head.best_class, o->agnostic = d->ssd.head.agnostic;
    o->max_per_class = d->ssd.head.max_per_class, o->max_detections = d->ssd.head.max_detections;
    o->clip = d->ending == TF_DETECTION_API_OUTPUTS;
    o->skip_outside = d->ssd.rule.skips_outside != 0;
    o->class_type = BESRA_F32;
}

static besra_output allocate_words(besra_builder *b, int64_t count) {
    return (besra_output){BESRA_BUILD_NEW(b, float, count + 64), (size_t)count * 4};
}

static void make_arrays(besra_builder *b, nms_tail *n, besra_value **results) {
    int64_t batch = n->options.batch, rows = batch * n->options.box_count,
            kept = n->options.max_detections;
    const besra_shape shapes[] = {
        {3, {batch, kept, 4}}, {2, {batch, kept}}, {2, {batch, kept}}, {1, {batch}}};
    besra_output *into[] = {&n->arrays.kept_boxes, &n->arrays.kept_scores, &n->arrays.kept_classes};
    for (int i = 0; i < ROLE_COUNT; i++) {
        results[i] = besra_build_blank(b, BESRA_F32, shapes[i], &n->results[i]);
        if (i != COUNTS)
            *into[i] = (besra_output){n->results[i], 4 * (size_t)besra_shape_count(&shapes[i])};
    }
    size_t workspace = 0;
    BESRA_BUILD_CHECK(b, besra_nms_measure(&n->options, &workspace, NULL, b->error));
    besra_output boxes = allocate_words(b, 4 * rows),
                 scores = allocate_words(b, rows * n->options.class_count);
    n->arrays.struct_size = sizeof n->arrays;
    n->arrays.boxes = (besra_input){boxes.data, boxes.size};
    n->arrays.scores = (besra_input){scores.data, scores.size};
    n->arrays.workspace = allocate_words(b, (int64_t)workspace / 4 + 1);
    n->arrays.counts = allocate_words(b, batch);
    n->counts = n->arrays.counts.data;
}

besra_tail *tf_nms_tail(besra_builder *b, const tf_detector *d, const besra_port *ports,
                        int count) {
    nms_tail *n = BESRA_BUILD_NEW(b, nms_tail, 1);
    n->tail = (besra_tail){run, BESRA_BUILD_NEW(b, besra_port, count),
                           BESRA_BUILD_NEW(b, bool, count), count, 1};
    n->detector = d;
    n->passed = BESRA_BUILD_NEW(b, besra_value *, count);
    besra_value *results[ROLE_COUNT];
    set_options(b, d, b->graph->inputs[0].value->shape.dims[0], &n->options);
    make_arrays(b, n, results);
    for (int i = 0; i < count; i++) {
        void *unused;
        besra_port *port = &n->tail.outputs[i];
        *port = ports[i];
        port->value = port->value
                          ? n->passed[n->passed_count++] =
                                besra_build_blank(b, port->type, port->value->shape, &unused)
                          : results[role_of(d->ending, port->name)];
    }
    return &n->tail;
}
