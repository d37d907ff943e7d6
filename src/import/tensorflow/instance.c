/* From a model to a graph with static shapes. An engine that detects enters the graph after its
 * preprocessing, which the engine does itself. One for tensors enters at the placeholder. */
#include "heads/planes.h"
#include "heads/rows.h"
#include "import/tensorflow/importer.h"
#include "passes/passes.h"

typedef struct {
    const tf_model *source;
    besra_binding binding;
    besra_instance *instance;
    bool skips_weights;
    tf_translator translator;
} job;

static int64_t batch_of(const job *j) {
    return j->instance->graph.inputs[0].value->shape.dims[BESRA_AXIS_N];
}

static void bind_size(job *j, bool is_before_resize, const besra_input_shape *given,
                      int64_t *dims) {
    const tf_picture *picture = &j->source->picture;
    const int64_t own[] = {picture->height, picture->width},
                  asked[] = {j->binding.height, j->binding.width};
    for (int i = 0; i < 2; i++) {
        TF_SUPPORT(j->translator.b, !asked[i] || !picture->has_own_size || asked[i] == own[i],
                   "was exported for an input of %lldx%lld, and cannot take %lldx%lld",
                   (long long)own[1], (long long)own[0], (long long)asked[1], (long long)asked[0]);
        bool is_open = is_before_resize ? picture->dims[1 + i] < 0 : !picture->has_own_size;
        dims[1 + i] = is_open && given               ? given->dims[1 + i]
                      : is_before_resize && !is_open ? picture->dims[1 + i]
                      : asked[i]                     ? asked[i]
                                                     : own[i];
    }
}

static void add_input(job *j, bool for_tensors) {
    tf_translator *t = &j->translator;
    const tf_picture *picture = &j->source->picture;
    const besra_input_shape *given = j->binding.shape_count ? j->binding.shapes : NULL;
    tf_ref placeholder = {picture->placeholder}, entry = for_tensors ? placeholder : picture->start;
    if (given && given->name && strcmp(given->name, picture->start.node->name) == 0)
        entry = picture->start;
    if (given && given->rank != 4) given = NULL;
    bool is_placeholder = tf_same(entry, placeholder);
    /* To detect, the graph is built for one image, since its reshapes may allow no more. */
    int64_t dims[4] = {!for_tensors || picture->dims[0] == 1 ? 1
                       : given                               ? given->dims[0]
                                                             : BESRA_MAX(j->binding.batch, 1),
                       [3] = picture->dims[3]};
    bind_size(j, is_placeholder && picture->resizes, given, dims);
    t->b->name = entry.node->name;
    tf_substitute(t, placeholder, tf_new_picture(t, dims));
    besra_value *value = tf_new_picture(t, dims);
    tf_substitute(t, entry, value);
    besra_graph *graph = t->b->graph;
    graph->inputs = BESRA_BUILD_NEW(t->b, besra_port, graph->input_count = 1);
    graph->inputs[0] = (besra_port){entry.node->name, is_placeholder ? picture->type : BESRA_F32,
                                    tf_map_under(value), true};
}

/* Outputs and planes lie in the arena, so a node must put a constant there. */
static besra_value *in_arena(besra_builder *b, besra_value *value) {
    besra_node_spec copy = {&besra_op_copy, value->name, NULL, &value, 1};
    TF_SUPPORT(b, besra_shape_count(&value->shape) > 0, "`%.200s` is empty", value->name);
    if (value->constant)
        BESRA_BUILD_CHECK(b, besra_graph_add_node(b->graph, copy, &value, b->error));
    return value;
}

static besra_value *as_rows(job *j, tf_ref ref, int64_t rows, int64_t columns) {
    besra_value *value = tf_value(&j->translator, ref);
    TF_REQUIRE(j->translator.b, besra_shape_count(&value->shape) == batch_of(j) * rows * columns,
               "`%.200s` is %s; expected %lld numbers for each of %lld priors. Are the priors for "
               "this model and input size?",
               ref.node->name, besra_shape_format(&value->shape).text, (long long)columns,
               (long long)rows);
    TF_SUPPORT(j->translator.b, value->shape.dims[0] % batch_of(j) == 0,
               "`%.200s` mixes the images of a batch; pass one at a time", ref.node->name);
    return besra_build_reshape(j->translator.b, value,
                               (besra_shape){3, {batch_of(j), rows, columns}});
}

static besra_value *priors_of(job *j) {
    const tf_detector *d = &j->source->detector;
    int64_t count = d->row_count;
    const float *corners =
        d->priors ? d->priors
                  : tf_opencv_priors(&j->translator, d->prior_boxes, &count, (float[4]){0});
    j->translator.b->name = "priors";
    return besra_build_value(j->translator.b, BESRA_F32, (besra_shape){2, {count, 4}}, corners);
}

/* The head's tensors have these names in every SSD, unless a node has the same. */
static besra_value *head_tensor(job *j, const char *name) {
    enum { OFFSETS, LOGITS, PRIORS, ANCHORS };
    const tf_detector *d = &j->source->detector;
    besra_builder *b = j->translator.b;
    int which = besra_text_choice(name, "offsets|logits|priors|anchors");
    if (which < 0 || !d->head.kind)
        BESRA_BUILD_FAIL(b, BESRA_ERR_ARGUMENT,
                         "has no tensor named `%.200s`; expected the name of a node%s", name,
                         d->head.kind ? ", or offsets, logits, anchors or priors" : "");
    besra_value *priors = priors_of(j);
    int64_t rows = priors->shape.dims[0];
    if (which == OFFSETS) return as_rows(j, d->offsets, rows, 4);
    if (which == LOGITS) return as_rows(j, d->scores, rows, d->column_count);
    if (which == PRIORS) return priors;
    float *y_first;
    besra_value *anchors = besra_build_blank(b, BESRA_F32, priors->shape, &y_first);
    for (int64_t i = 0; i < 4 * rows; i++) y_first[i] = ((const float *)priors->constant)[i ^ 1];
    return anchors;
}

/* An output of the graph's own NMS has no value yet. */
static besra_port port_named(job *j, const char *name) {
    tf_translator *t = &j->translator;
    const tf_detector *d = &j->source->detector;
    tf_ref ref = tf_find(t->graph, name);
    size_t length = strlen(name);
    if (length > 2 && strcmp(name + length - 2, ":0") == 0) length -= 2;
    for (int i = 0; i < TF_NMS_OUTPUT_COUNT && d->ending; i++) {
        const char *own = tf_nms_output_names(d->ending)[i];
        if (strlen(own) == length && strncmp(own, name, length) == 0)
            return (besra_port){own, BESRA_F32};
    }
    bool is_node = ref.node && ref.node->is_live;
    const tf_tensor *stored = is_node ? tf_constant_behind(t->b, ref) : NULL;
    besra_value *value = is_node ? tf_value(t, ref) : head_tensor(j, name);
    if (stored && stored->is_turned)
        value = besra_build_transpose(t->b, value, (besra_transpose_attrs){{2, 3, 1, 0}});
    value = in_arena(t->b, value);
    return (besra_port){memcpy(besra_build_alloc(t->b, (int64_t)length + 1, 1), name, length),
                        value->type, value};
}

static void add_chosen_outputs(job *j) {
    const tf_model *source = j->source;
    const tf_detector *d = &source->detector;
    besra_builder *b = j->translator.b;
    int count = j->binding.output_count ? j->binding.output_count
                : d->ending             ? TF_NMS_OUTPUT_COUNT
                                        : source->output_count;
    besra_port *ports = BESRA_BUILD_NEW(b, besra_port, count);
    for (int i = 0; i < count; i++) {
        const char *name = j->binding.output_count ? j->binding.outputs[i]
                           : d->ending             ? tf_nms_output_names(d->ending)[i]
                                                   : source->outputs[i].node->name;
        ports[i] = port_named(j, name ? name : "");
        if (ports[i].value) besra_add_output(b, ports[i]);
    }
    if (b->graph->output_count == count) return;
    besra_add_output(b, (besra_port){"offsets", BESRA_F32, head_tensor(j, "offsets")});
    besra_add_output(b, (besra_port){"logits", BESRA_F32, head_tensor(j, "logits")});
    j->instance->tail = tf_nms_tail(b, d, ports, count);
}

/* The levels read the last convolutions' maps in place, wherever those can be traced. */
static void add_levels(job *j, int64_t rows) {
    const tf_detector *d = &j->source->detector;
    besra_builder *b = j->translator.b;
    besra_head *head = &j->instance->head;
    besra_value *offsets = as_rows(j, d->offsets, rows, 4),
                *scores = as_rows(j, d->scores, rows, d->column_count);
    bool is_softmax = d->function == BESRA_SCORES_SOFTMAX;
    int64_t classes = d->column_count - d->has_background;
    b->name = "head";
    TF_REQUIRE(b, classes > 0, "its only class is the background");
    if (!is_softmax) scores = besra_build_slice(b, scores, 2, d->has_background, classes);
    const int64_t *dims = b->graph->inputs[0].value->shape.dims;
    besra_add_rows(b, &(besra_evidence){dims[BESRA_AXIS_W], dims[BESRA_AXIS_H]},
                   (besra_rows){{offsets, NULL, scores},
                                {BESRA_YOLO_PRIORS, .priors = d->rule},
                                .expects_logits = d->function != BESRA_SCORES_RAW,
                                .as_given = true},
                   head);
    head->class_count = (int)classes;
    for (int i = 0; i < head->level_count && is_softmax; i++) {
        besra_level_form *form = &head->levels[i].form;
        form->class_function = BESRA_SCORES_SOFTMAX;
        form->background = d->has_background, form->class_count = (int32_t)classes;
    }
}

/* All images share them, so they come after the batch is set. */
static void add_priors(besra_builder *b, besra_head *head, besra_value *priors) {
    priors = in_arena(b, priors);
    for (int64_t i = 0, row = 0; i < head->level_count; i++) {
        besra_head_level *level = &head->levels[i];
        int64_t cells = level->cell_count, anchors = level->form.anchor_count;
        bool apart = level->anchors_apart;
        besra_value *view = besra_build_reshape(
            b, besra_build_slice(b, priors, 0, row, cells * anchors),
            (besra_shape){4, {1, apart ? anchors : cells, apart ? cells : anchors, 4}});
        besra_set_plane(b, level, BESRA_PLANE_PRIORS,
                        apart ? besra_build_move_axis(b, view, 1, 2) : view);
        row += cells * anchors;
    }
}

static void set_batch(job *j) {
    besra_builder *b = j->translator.b;
    besra_graph *graph = b->graph;
    if (j->binding.batch <= 1) return;
    besra_pass_prune(graph);
    if (besra_pass_find_fixed_batch(graph) && graph->plane_count) {
        graph->outputs += graph->output_count - graph->plane_count;
        graph->output_room = graph->output_count = graph->plane_count;
        j->instance->cannot_run = "its outputs do not keep the images apart";
        besra_pass_prune(graph);
    }
    const besra_value *fixed = besra_pass_find_fixed_batch(graph);
    TF_SUPPORT(b, !fixed, "`%.200s` mixes the images of a batch, so it cannot take %lld",
               fixed->name, (long long)j->binding.batch);
    BESRA_BUILD_CHECK(b, besra_pass_rebatch(graph, j->binding.batch, b->error));
}

static void build_detector(job *j) {
    const tf_model *source = j->source;
    besra_builder *b = j->translator.b;
    for (int i = 0; i < source->output_count; i++) {
        besra_value *value = tf_value(&j->translator, source->outputs[i]);
        if (!value->constant)
            besra_add_output(b, (besra_port){source->outputs[i].node->name, value->type, value});
    }
    TF_SUPPORT(b, b->graph->output_count, "none of its outputs depends on the picture");
    besra_head *head = &j->instance->head;
    *head = source->detector.head;
    besra_value *priors = head->kind ? priors_of(j) : NULL;
    if (priors) add_levels(j, priors->shape.dims[0]);
    besra_pass_simplify(b);
    set_batch(j);
    if (priors) add_priors(b, head, priors);
}

static void build(besra_builder *b, void *context) {
    job *j = context;
    const tf_model *source = j->source;
    bool for_tensors = j->binding.output_count || j->binding.shape_count;
    TF_SUPPORT(b, source->output_count || j->binding.output_count,
               "%s. `besra run --output NODE` still gives its tensors",
               source->detector.head.problem);
    j->translator = tf_translator_for(b, &source->graph);
    j->translator.skips_weights = j->skips_weights;
    add_input(j, for_tensors);
    if (!for_tensors) {
        build_detector(j);
        return;
    }
    add_chosen_outputs(j);
    besra_pass_simplify(b);
    j->instance->head.problem = "this engine was created with input shapes, for tensors";
}

int64_t tf_byte_limit(const besra_model *model, besra_binding binding) {
    /* Anchors grow with the picture, and the outputs of NMS with the batch. */
    int64_t pixels =
        BESRA_MAX(binding.width * binding.height, (int64_t)model->width * model->height);
    int64_t batch = binding.shape_count && binding.shapes->rank ? binding.shapes->dims[0] : 0;
    pixels = BESRA_MIN(pixels, 1 << 22) * BESRA_MAX(1, BESRA_MAX(batch, binding.batch));
    int64_t nodes = ((const tf_model *)model->source)->graph.node_count;
    return (8 << 20) + 8192 * nodes + 64 * (int64_t)model->parameter_count +
           256 * BESRA_MIN(pixels, 1 << 28);
}

besra_status tf_build(const besra_model *model, besra_binding binding, bool skips_weights,
                      besra_instance *instance, besra_error *error) {
    job j = {model->source, binding, instance, skips_weights};
    int64_t limit = tf_byte_limit(model, binding);
    besra_builder b = {&instance->graph, error, "", limit, 16 * limit};
    besra_status status = besra_build_run(&b, build, &j);
    if (status == BESRA_OK) return BESRA_OK;
    tf_blame(&j.translator, error);
    besra_error_prefix(error, "%s", model->name);
    return status;
}
