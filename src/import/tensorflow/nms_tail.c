/* The outputs of a graph's own NMS, for besra_engine_run. post.h computes them on the host. */
#include "import/tensorflow/source.h"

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

static besra_status suppress(const nms_tail *n, const besra_post *post, const besra_tensor *given,
                             besra_error *error) {
    const tf_detector *d = n->detector;
    const besra_nms_options *o = &n->options;
    besra_ssd_decode boxes = {sizeof boxes,
                              .batch = o->batch,
                              .prior_count = o->box_count,
                              .code =
                                  d->ssd.rule.y_first ? BESRA_SSD_TF_CENTRE : BESRA_SSD_CENTRE_SIZE,
                              .offsets = {given[0].data, given[0].size},
                              .priors = {d->priors, 16 * (size_t)o->box_count},
                              .boxes = {(void *)n->arrays.boxes.data, n->arrays.boxes.size},
                              .clip = (uint32_t)d->ssd.rule.clips};
    memcpy(boxes.variance, d->ssd.rule.variances, sizeof boxes.variance);
    besra_score_decode scores = {sizeof scores,
                                 BESRA_F32,
                                 d->ssd.function,
                                 o->class_count,
                                 (size_t)o->batch * o->box_count,
                                 {given[1].data, given[1].size},
                                 {(void *)n->arrays.scores.data, n->arrays.scores.size}};
    BESRA_TRY(besra_decode_ssd(post, &boxes, NULL, error));
    BESRA_TRY(besra_decode_scores(post, &scores, NULL, error));
    return besra_nms(post, o, &n->arrays, NULL, error);
}

static besra_status run(besra_tail *tail, const besra_tensor *given, besra_error *error) {
    const nms_tail *n = (const nms_tail *)tail;
    const tf_detector *d = n->detector;
    for (int i = 0; i < n->passed_count; i++)
        memcpy((void *)n->passed[i]->constant, given[i].data, given[i].size);
    besra_post *post;
    BESRA_TRY(besra_post_create("cpu", &post, error));
    besra_status status = suppress(n, post, given + n->passed_count, error);
    besra_post_destroy(post);
    /* The API's classes count from 1, and Lite's from 0. Padding has the first class. */
    float first_class = d->ending == TF_DETECTION_API_OUTPUTS ? 1 : 0;
    for (size_t row = 0; row < (size_t)n->options.batch * n->options.max_detections; row++) {
        float *box = n->results[BOXES] + 4 * row, x_first[4];
        memcpy(x_first, box, sizeof x_first);
        for (int i = 0; i < 4; i++) box[i] = x_first[i ^ d->ssd.rule.y_first];
        n->results[CLASSES][row] += first_class - (float)d->ssd.has_background;
    }
    for (uint32_t i = 0; i < n->options.batch; i++) n->results[COUNTS][i] = (float)n->counts[i];
    return status;
}

static void set_options(besra_builder *b, const tf_detector *d, int64_t batch,
                        besra_nms_options *o) {
    BESRA_BUILD_CHECK(b, besra_nms_options_init(o, sizeof *o, BESRA_NMS_DEFAULT, b->error));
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

static besra_output room_for(besra_builder *b, int64_t words) {
    return (besra_output){BESRA_BUILD_NEW(b, float, words + 64), (size_t)words * 4};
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
    besra_post *post;
    size_t workspace = 0;
    BESRA_BUILD_CHECK(b, besra_post_create("cpu", &post, b->error));
    besra_status status = besra_nms_sizes(post, &n->options, &workspace, NULL, b->error);
    besra_post_destroy(post);
    BESRA_BUILD_CHECK(b, status);
    besra_output boxes = room_for(b, 4 * rows), scores = room_for(b, rows * n->options.class_count);
    n->arrays.struct_size = sizeof n->arrays;
    n->arrays.boxes = (besra_input){boxes.data, boxes.size};
    n->arrays.scores = (besra_input){scores.data, scores.size};
    n->arrays.workspace = room_for(b, (int64_t)workspace / 4 + 1);
    n->arrays.counts = room_for(b, batch);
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
