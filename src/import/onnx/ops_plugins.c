/* TensorRT's detection plugins. Each also tells the head what it would do, so that detecting can
 * stay on the device. */
#include "import/onnx/ops.h"
#include "post/nms_call.h"
#include "post/priors.h"

static const besra_attribute *required(onnx_translator *t, const char *name, int64_t least_count) {
    const besra_attribute *attribute = besra_attr(&t->attrs, name);
    BESRA_EXPECT(t->b, attribute && attribute->count >= least_count,
                 "lacks the attribute `%s`, of %lld or more numbers", name, (long long)least_count);
    return attribute;
}

static uint32_t bounded(onnx_translator *t, const char *name, int64_t value, int64_t least) {
    BESRA_EXPECT(t->b, value >= least && value <= INT32_MAX, "`%s` is %lld; expected at least %lld",
                 name, (long long)value, (long long)least);
    return (uint32_t)value;
}

static uint32_t count_of(onnx_translator *t, const char *name, int64_t least) {
    return bounded(t, name, required(t, name, 1)->ints[0], least);
}

static float number_of(onnx_translator *t, const char *name) {
    return required(t, name, 1)->reals[0];
}

static void ignore_bookkeeping(onnx_translator *t) {
    besra_attr(&t->attrs, "plugin_version");
    besra_attr(&t->attrs, "plugin_namespace");
    besra_attr(&t->attrs, "scoreBits"); /* A trick for speed: scores are sorted exactly here. */
}

static besra_value *reshaped(onnx_translator *t, besra_value *x, besra_shape shape) {
    return besra_build_reshape(t->b, x, shape);
}

/* Scores become [B,N,C], and boxes [B,N,1 or C,4]. */
static void take_tensors(onnx_translator *t, besra_nms_plugin *nms, besra_value *boxes,
                         besra_value *scores, int64_t classes) {
    besra_nms_options *o = &nms->options;
    int64_t batch = scores->shape.dims[0],
            count = besra_span(scores, 1, scores->shape.rank) / BESRA_MAX(classes, 1);
    besra_shape of_scores = {3, {batch, count, classes}},
                of_boxes = {4, {batch, count, o->boxes_per_class ? classes : 1, 4}};
    BESRA_EXPECT(t->b,
                 batch * count * classes > 0 &&
                     besra_shape_count(&scores->shape) == besra_shape_count(&of_scores) &&
                     besra_shape_count(&boxes->shape) == besra_shape_count(&of_boxes),
                 "has boxes of %s and scores of %s; expected %s and %s for its %lld classes",
                 besra_shape_format(&boxes->shape).text, besra_shape_format(&scores->shape).text,
                 besra_shape_format(&of_boxes).text, besra_shape_format(&of_scores).text,
                 (long long)classes);
    o->batch = (uint32_t)batch, o->box_count = (uint32_t)count, o->class_count = (uint32_t)classes;
    if (o->background_class >= classes) o->background_class = -1;
    nms->boxes = reshaped(t, boxes, of_boxes);
    nms->scores = reshaped(t, scores, of_scores);
}

/* What BatchedNMS_TRT and NMS_TRT share. */
static void read_caffe_options(onnx_translator *t, besra_nms_options *o, const char *score,
                               const char *iou) {
    besra_nms_preset_options(BESRA_NMS_BATCHED_TRT, o, NULL);
    o->boxes_per_class = !count_of(t, "shareLocation", 0);
    o->background_class = (int32_t)count_of(t, "backgroundLabelId", -1);
    o->top_k_per_class = count_of(t, "topK", 1);
    o->max_detections = count_of(t, "keepTopK", 1);
    o->score_threshold = number_of(t, score);
    o->iou_threshold = number_of(t, iou);
    o->sides = besra_attr_int(&t->attrs, "caffeSemantics", 1) ? BESRA_SIDES_PLUS_ONE
                                                              : BESRA_SIDES_PLUS_ONE_IN_AREAS;
    if (besra_attr_int(&t->attrs, "isNormalized", 1)) o->sides = BESRA_SIDES_CONTINUOUS;
}

static void read_batched(onnx_translator *t, besra_nms_plugin *nms) {
    read_caffe_options(t, &nms->options, "scoreThreshold", "iouThreshold");
    nms->options.clip = besra_attr_int(&t->attrs, "clipBoxes", 1) != 0;
    nms->in_pixels = nms->options.sides != BESRA_SIDES_CONTINUOUS;
    take_tensors(t, nms, onnx_real_input(t, 0, 2), onnx_real_input(t, 1, 2),
                 count_of(t, "numClasses", 1));
}

static besra_value *corners_of(onnx_translator *t, besra_value *centres) {
    besra_value *point = besra_build_slice(t->b, centres, 3, 0, 2);
    besra_value *reach = besra_build_with(t->b, BESRA_BINARY_MULTIPLY,
                                          besra_build_slice(t->b, centres, 3, 2, 2), 0.5f);
    besra_value *sides[] = {besra_build_binary(t->b, BESRA_BINARY_SUBTRACT, point, reach),
                            besra_build_binary(t->b, BESRA_BINARY_ADD, point, reach)};
    return besra_build_concat(t->b, sides, 2, 3);
}

static void read_efficient(onnx_translator *t, besra_nms_plugin *nms) {
    besra_nms_options *o = &nms->options;
    besra_value *boxes = onnx_real_input(t, 0, 3), *scores = onnx_real_input(t, 1, 3),
                *anchors = onnx_optional(t, 2);
    besra_nms_preset_options(BESRA_NMS_EFFICIENT_TRT, o, NULL);
    o->score_threshold = number_of(t, "score_threshold");
    o->iou_threshold = number_of(t, "iou_threshold");
    o->max_detections = count_of(t, "max_output_boxes", 1);
    o->background_class = (int32_t)bounded(t, "background_class",
                                           besra_attr_int(&t->attrs, "background_class", -1), -1);
    o->logits = besra_attr_int(&t->attrs, "score_activation", 0) != 0;
    o->agnostic = besra_attr_int(&t->attrs, "class_agnostic", 0) != 0;
    o->box_format =
        besra_attr_int(&t->attrs, "box_coding", 0) ? BESRA_BOXES_CENTRE : BESRA_BOXES_CORNERS;
    o->boxes_per_class = boxes->shape.rank == 4 && boxes->shape.dims[2] > 1;
    nms->in_pixels = true;
    take_tensors(t, nms, boxes, scores, scores->shape.dims[2]);
    if (!anchors) return;
    bool centres = o->box_format == BESRA_BOXES_CENTRE;
    anchors = reshaped(t, onnx_real_input(t, 2, 3),
                       (besra_shape){4, {anchors->shape.dims[0], o->box_count, 1, 4}});
    nms->boxes = besra_build_unprior(t->b, centres ? BESRA_SSD_CENTRE_SIZE : BESRA_SSD_CORNER,
                                     nms->boxes, centres ? corners_of(t, anchors) : anchors,
                                     besra_build_scalar(t->b, BESRA_F32, 1));
    o->box_format = BESRA_BOXES_CORNERS;
}

static void read_ssd(onnx_translator *t, besra_nms_plugin *nms) {
    besra_nms_options *o = &nms->options;
    besra_ints order = onnx_ints(t, -1, "inputOrder");
    static const int64_t usual_order[] = {0, 2, 1};
    if (!order.at) order = (besra_ints){usual_order, 3};
    BESRA_EXPECT(t->b, order.count == 3 && besra_checked_axes(t->b, order, 3) == 7,
                 "`inputOrder` must hold 0, 1 and 2");
    read_caffe_options(t, o, "confidenceThreshold", "nmsThreshold");
    o->logits = besra_attr_int(&t->attrs, "confSigmoid", 0) != 0;
    take_tensors(t, nms, onnx_real_input(t, (int)order.at[0], 2),
                 onnx_real_input(t, (int)order.at[1], 2), count_of(t, "numClasses", 1));
    int64_t code = besra_attr_int(&t->attrs, "codeType", BESRA_SSD_TF_CENTRE), count = o->box_count;
    BESRA_EXPECT(t->b, code >= 0 && code <= BESRA_SSD_TF_CENTRE,
                 "`codeType` is %lld; expected 0 to 3", (long long)code);
    besra_value *planes = onnx_real_input(t, (int)order.at[2], 2);
    planes = reshaped(
        t, planes,
        (besra_shape){
            4, {BESRA_MAX(besra_shape_count(&planes->shape) / (8 * count), 1), 2 * count, 1, 4}});
    if (besra_attr_int(&t->attrs, "isBatchAgnostic", !strstr(t->op->name, "Dynamic")))
        planes = besra_build_slice(t->b, planes, 0, 0, 1);
    bool is_applied =
        besra_attr_int(&t->attrs, "varianceEncodedInTarget", 0) && code != BESRA_SSD_TF_CENTRE;
    nms->boxes = besra_build_unprior(t->b, (besra_ssd_code)code, nms->boxes,
                                     besra_build_slice(t->b, planes, 1, 0, count),
                                     is_applied ? besra_build_scalar(t->b, BESRA_F32, 1)
                                                : besra_build_slice(t->b, planes, 1, count, count));
}

enum { BATCHED, BATCHED_DYNAMIC, EFFICIENT, SSD };

static besra_nms_plugin read_nms(onnx_translator *t) {
    besra_nms_plugin nms = {.name = t->op->name};
    ignore_bookkeeping(t);
    (t->op->variant == SSD         ? read_ssd
     : t->op->variant == EFFICIENT ? read_efficient
                                   : read_batched)(t, &nms);
    for (int i = 0; i < 4; i++)
        nms.outputs[i] = onnx_wants(t, i) ? t->file->tensors[t->node->outputs[i]].name : "";
    nms.gives_ssd_rows = t->op->variant == SSD;
    return nms;
}

/* The classes take the type that the graph declares for them, if that can hold them. */
static void check_declared_types(onnx_translator *t, const besra_nms_plugin *nms) {
    const onnx_graph *graph = &t->file->graph;
    for (const onnx_port *port = graph->outputs; port < graph->outputs + graph->output_count;
         port++) {
        for (int i = 0; i < t->node->output_count && port->element; i++) {
            besra_type type = onnx_port_type(port->element);
            bool is_whole = nms->gives_ssd_rows ? i == 1 : i == 0 || i == 3;
            bool counts = is_whole && i != 3,
                 fits_half =
                     (counts ? nms->options.max_detections : nms->options.class_count) <= 2048;
            bool holds = type == BESRA_F32 || (type == BESRA_F16 && (!is_whole || fits_half)) ||
                         (is_whole && (type == BESRA_I32 || type == BESRA_I64));
            BESRA_EXPECT(
                t->b, port->tensor != t->node->outputs[i] || holds,
                "its output `%s` is declared as %s, which cannot hold its %s; declare it as %s",
                t->file->tensors[port->tensor].name, onnx_type_name(port->element),
                counts     ? "counts"
                : is_whole ? "classes"
                           : "real numbers",
                !is_whole   ? "FLOAT or FLOAT16"
                : fits_half ? "INT32, INT64, FLOAT or FLOAT16"
                            : "INT32, INT64 or FLOAT");
        }
    }
}

static void note_nms(onnx_translator *t) {
    t->hints->nms = read_nms(t);
    t->hints->nms_count++;
    check_declared_types(t, &t->hints->nms);
}

static besra_output give_blank(onnx_translator *t, int output, besra_type type, besra_shape shape) {
    besra_output array = {NULL, (size_t)besra_shape_count(&shape) * besra_type_size(type)};
    onnx_give(t, output, besra_build_blank(t->b, type, shape, &array.data));
    return array;
}

static void nms(onnx_translator *t) {
    besra_nms_plugin plugin = read_nms(t);
    besra_nms_options *o = &plugin.options;
    if (t->thresholds) {
        o->score_threshold = t->thresholds->score;
        o->iou_threshold = t->thresholds->iou;
    }
    int64_t batch = o->batch, kept = o->max_detections;
    besra_nms_arrays arrays = {
        .boxes = {plugin.boxes->constant, (size_t)besra_shape_count(&plugin.boxes->shape) * 4},
        .scores = {plugin.scores->constant, (size_t)besra_shape_count(&plugin.scores->shape) * 4}};
    if (plugin.gives_ssd_rows) {
        arrays.ssd_rows = give_blank(t, 0, BESRA_F32, (besra_shape){4, {batch, 1, kept, 7}});
        arrays.counts = give_blank(t, 1, BESRA_I32, (besra_shape){4, {batch, 1, 1, 1}});
    } else {
        arrays.counts = give_blank(
            t, 0, BESRA_I32,
            (besra_shape){t->op->variant == BATCHED ? 1 : 2, {batch, t->op->variant != BATCHED}});
        arrays.kept_boxes = give_blank(t, 1, BESRA_F32, (besra_shape){3, {batch, kept, 4}});
        arrays.kept_scores = give_blank(t, 2, BESRA_F32, (besra_shape){2, {batch, kept}});
        arrays.kept_classes = give_blank(t, 3, o->class_type, (besra_shape){2, {batch, kept}});
    }
    onnx_run_nms(t, o, &arrays);
}

/* A plane of corners, then one of variances. Returns where the corners go. */
static besra_output give_priors(onnx_translator *t, int output, size_t count) {
    const float *variance = required(t, "variance", 4)->reals;
    besra_output planes =
        give_blank(t, output, BESRA_F32, (besra_shape){4, {1, 2, 4 * (int64_t)count, 1}});
    for (size_t i = 0; i < 4 * count; i++) ((float *)planes.data)[4 * count + i] = variance[i % 4];
    return (besra_output){planes.data, planes.size / 2};
}

/* Variant 2 has a height and a width for each map. */
static void grid_anchors(onnx_translator *t) {
    ignore_bookkeeping(t);
    int64_t levels = bounded(t, "numLayers", besra_attr_int(&t->attrs, "numLayers", 6), 2),
            each = t->op->variant;
    const besra_attribute *ratios = required(t, "aspectRatios", 3);
    const int64_t *sides = required(t, "featureMapShapes", levels * each)->ints;
    besra_grid *grids = BESRA_BUILD_NEW(t->b, besra_grid, levels);
    for (int64_t i = 0; i < levels; i++)
        grids[i] = (besra_grid){bounded(t, "featureMapShapes", sides[(i + 1) * each - 1], 1),
                                bounded(t, "featureMapShapes", sides[i * each], 1)};
    besra_grid_anchors anchors = {sizeof anchors,
                                  (uint32_t)levels,
                                  grids,
                                  ratios->reals,
                                  (uint32_t)ratios->count,
                                  besra_attr_real(&t->attrs, "minSize", 0.2f),
                                  besra_attr_real(&t->attrs, "maxSize", 0.95f)};
    size_t count;
    BESRA_BUILD_CHECK(t->b,
                      besra_make_grid_anchors(&anchors, (besra_output){0}, &count, t->b->error));
    float *all = BESRA_BUILD_NEW(t->b, float, 4 * (int64_t)count);
    BESRA_BUILD_CHECK(t->b, besra_make_grid_anchors(&anchors, (besra_output){all, 16 * count},
                                                    &count, t->b->error));
    for (int i = 0; i < levels; i++) {
        count = (size_t)grids[i].width * grids[i].height * (i ? (size_t)ratios->count + 1 : 3);
        memcpy(give_priors(t, i, count).data, all, 16 * count);
        all += 4 * count;
    }
}

static besra_grid grid_of(onnx_translator *t, int input) {
    const besra_shape *shape = &onnx_real_input(t, input, 2)->shape;
    return (besra_grid){(uint32_t)shape->dims[shape->rank - 1],
                        (uint32_t)shape->dims[shape->rank - 2]};
}

static void prior_boxes(onnx_translator *t) {
    ignore_bookkeeping(t);
    const besra_attribute *least = required(t, "minSize", 1),
                          *most = besra_attr(&t->attrs, "maxSize"),
                          *ratios = besra_attr(&t->attrs, "aspectRatios");
    bool has_most = most && most->count;
    BESRA_EXPECT(t->b, !has_most || most->count == least->count,
                 "has %lld of `maxSize`; expected one for each `minSize`", (long long)most->count);
    besra_prior_boxes boxes = {sizeof boxes,
                               (uint32_t)least->count,
                               least->reals,
                               has_most ? most->reals : NULL,
                               ratios ? ratios->reals : NULL,
                               ratios ? (uint32_t)ratios->count : 0,
                               count_of(t, "flip", 0),
                               count_of(t, "clip", 0),
                               grid_of(t, 0),
                               {bounded(t, "imgW", besra_attr_int(&t->attrs, "imgW", 0), 0),
                                bounded(t, "imgH", besra_attr_int(&t->attrs, "imgH", 0), 0)},
                               besra_attr_real(&t->attrs, "stepW", 0),
                               besra_attr_real(&t->attrs, "stepH", 0),
                               number_of(t, "offset")};
    if (!boxes.image.width || !boxes.image.height) boxes.image = grid_of(t, 1);
    size_t count;
    BESRA_BUILD_CHECK(t->b, besra_make_prior_boxes(&boxes, (besra_output){0}, &count, t->b->error));
    BESRA_BUILD_CHECK(
        t->b, besra_make_prior_boxes(&boxes, give_priors(t, 0, count), &count, t->b->error));
}

static void flatten_concat(onnx_translator *t) {
    ignore_bookkeeping(t);
    int64_t axis = besra_attr_int(&t->attrs, "axis", 1);
    bool takes_one_image = besra_attr_int(&t->attrs, "ignoreBatch", 0);
    BESRA_EXPECT(t->b, axis >= 1 && axis <= 3 && onnx_optional(t, 0),
                 "has no input, or an `axis` other than 1 to 3");
    besra_value **parts = BESRA_BUILD_NEW(t->b, besra_value *, t->node->input_count);
    for (int i = 0; i < t->node->input_count; i++) {
        besra_value *x = onnx_real_input(t, i, 2);
        if (takes_one_image) x = besra_build_slice(t->b, x, 0, 0, 1);
        parts[i] =
            reshaped(t, x, (besra_shape){2, {x->shape.dims[0], besra_span(x, 1, x->shape.rank)}});
    }
    besra_value *joined = besra_build_concat(t->b, parts, t->node->input_count, 1);
    besra_shape shape = {4, {joined->shape.dims[0], 1, 1, 1}};
    shape.dims[axis] = joined->shape.dims[1];
    onnx_give(t, 0, reshaped(t, joined, shape));
}

static besra_yolo_plugin read_yolo_layer(onnx_translator *t) {
    besra_yolo_plugin yolo = {onnx_real_input(t, 0, 4), (float)count_of(t, "inputMultiplier", 1)};
    bool is_new = besra_attr_int(&t->attrs, "newCoords", 0);
    yolo.form =
        (besra_level_form){.box = is_new ? BESRA_YOLO_SQUARED : BESRA_YOLO_EXPONENTIAL,
                           .class_function = is_new ? BESRA_SCORES_RAW : BESRA_SCORES_SIGMOID,
                           .activated = is_new,
                           .objectness = 1,
                           .objectness_activated = is_new,
                           .anchor_count = (int32_t)count_of(t, "numAnchors", 1),
                           .class_count = (int32_t)count_of(t, "numClasses", 1),
                           .scale_xy = besra_attr_real(&t->attrs, "scaleXY", 1)};
    int64_t anchors = yolo.form.anchor_count;
    besra_shape expected = {4,
                            {yolo.map->shape.dims[0],
                             anchors * (5 + (int64_t)yolo.form.class_count),
                             count_of(t, "yoloHeight", 1), count_of(t, "yoloWidth", 1)}};
    BESRA_EXPECT(
        t->b, anchors <= BESRA_YOLO_MAX_ANCHORS && besra_shape_equal(&yolo.map->shape, &expected),
        "its input is %s; expected %s, and at most %d anchors",
        besra_shape_format(&yolo.map->shape).text, besra_shape_format(&expected).text,
        BESRA_YOLO_MAX_ANCHORS);
    memcpy(yolo.form.anchors, required(t, "anchors", 2 * anchors)->reals,
           (size_t)anchors * sizeof yolo.form.anchors[0]);
    return yolo;
}

/* Rows of left, top, width, height, objectness, the best class and its probability. */
static void yolo_layer(onnx_translator *t) {
    besra_builder *b = t->b;
    ignore_bookkeeping(t);
    besra_yolo_plugin yolo = read_yolo_layer(t);
    if (t->hints && t->hints->yolo_count < BESRA_MAX_LEVELS)
        t->hints->yolo[t->hints->yolo_count++] = yolo;
    const besra_level_form *form = &yolo.form;
    int64_t batch = yolo.map->shape.dims[0], h = yolo.map->shape.dims[2],
            w = yolo.map->shape.dims[3], anchors = form->anchor_count;
    besra_value *raw = besra_build_move_axis(
        b, reshaped(t, yolo.map, (besra_shape){4, {batch, anchors, 5 + form->class_count, h * w}}),
        2, 3);
    besra_value *unit =
        form->activated ? raw : besra_build_activate(b, raw, (besra_activation){BESRA_ACT_SIGMOID});
    float *cells, *spans;
    besra_value *origins = besra_build_blank(b, BESRA_F32, (besra_shape){2, {h * w, 2}}, &cells);
    besra_value *sizes = besra_build_blank(b, BESRA_F32, (besra_shape){3, {anchors, 1, 2}}, &spans);
    const float grid[] = {(float)w, (float)h};
    for (int64_t i = 0; i < 2 * h * w; i++)
        cells[i] = (float)(i % 2 ? i / 2 / w : i / 2 % w) - (form->scale_xy - 1) / 2;
    for (int64_t i = 0; i < 2 * anchors; i++)
        spans[i] = form->anchors[i / 2][i % 2] * (form->activated ? 4.0f : 1.0f) /
                   (grid[i % 2] * yolo.stride);
    besra_value *size = besra_build_slice(b, raw, 3, 2, 2),
                *classes = besra_build_slice(b, unit, 3, 5, form->class_count);
    size = form->activated ? besra_build_with(b, BESRA_BINARY_POWER, size, 2)
                           : besra_build_activate(b, size, (besra_activation){BESRA_ACT_EXP});
    size = besra_build_binary(b, BESRA_BINARY_MULTIPLY, size, sizes);
    besra_value *centre = besra_build_with(b, BESRA_BINARY_MULTIPLY,
                                           besra_build_slice(b, unit, 3, 0, 2), form->scale_xy);
    centre = besra_build_binary(b, BESRA_BINARY_DIVIDE,
                                besra_build_binary(b, BESRA_BINARY_ADD, centre, origins),
                                besra_build_reals(b, grid, 2));
    besra_value *fields[] = {
        besra_build_binary(b, BESRA_BINARY_SUBTRACT, centre,
                           besra_build_with(b, BESRA_BINARY_MULTIPLY, size, 0.5f)),
        size, besra_build_slice(b, unit, 3, 4, 1),
        besra_build_reduce(b, classes, BESRA_REDUCE_FIRST_LARGEST, 3),
        besra_build_reduce(b, classes, BESRA_BINARY_MAXIMUM, 3)};
    onnx_give(t, 0,
              reshaped(t, besra_build_concat(b, fields, BESRA_COUNT(fields), 3),
                       (besra_shape){4, {batch, anchors * h * w * 7, 1, 1}}));
}

const onnx_operator onnx_plugin_operators[] = {
    {"BatchedNMS_TRT", nms, BATCHED, .constant_inputs = ONNX_INPUTS(0, 1), .is_plugin = true,
     .before_deferring = note_nms},
    {"BatchedNMSDynamic_TRT", nms, BATCHED_DYNAMIC, .constant_inputs = ONNX_INPUTS(0, 1),
     .is_plugin = true, .before_deferring = note_nms},
    {"EfficientNMS_TRT", nms, EFFICIENT, .constant_inputs = ONNX_INPUTS(0, 2), .is_plugin = true,
     .before_deferring = note_nms},
    {"NMS_TRT", nms, SSD, .constant_inputs = ONNX_INPUTS(0, 2), .is_plugin = true,
     .before_deferring = note_nms},
    {"NMSDynamic_TRT", nms, SSD, .constant_inputs = ONNX_INPUTS(0, 2), .is_plugin = true,
     .before_deferring = note_nms},
    {"GridAnchor_TRT", grid_anchors, 1, .is_plugin = true},
    {"GridAnchorRect_TRT", grid_anchors, 2, .is_plugin = true},
    {"PriorBox_TRT", prior_boxes, .is_plugin = true},
    {"FlattenConcat_TRT", flatten_concat, .is_plugin = true},
    {"YoloLayer_TRT", yolo_layer, .is_plugin = true},
    {0},
};
