/* From a model to a graph with static shapes. An engine that detects enters the graph after its
 * preprocessing, which the engine does itself. One for tensors enters at the placeholder. */

#include "import/tensorflow/source.h"

typedef struct {
    const besra_model *model;
    const tf_model *source;
    besra_binding binding;
    besra_instance *instance;
    besra_hints *hints;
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
        BESRA_SUPPORT(j->translator.b, !asked[i] || !picture->has_own_size || asked[i] == own[i],
                      "was exported for an input of %lldx%lld, and cannot take %lldx%lld",
                      (long long)own[1], (long long)own[0], (long long)asked[1],
                      (long long)asked[0]);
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
                                    besra_nchw_under(value), true};
}

static besra_value *as_rows(job *j, tf_ref ref, int64_t rows, int64_t columns) {
    besra_value *value = tf_value(&j->translator, ref);
    BESRA_EXPECT(
        j->translator.b, besra_shape_count(&value->shape) == batch_of(j) * rows * columns,
        "`%.200s` is %s; expected %lld numbers for each of %lld priors. Are the priors for "
        "this model and input size?",
        ref.node->name, besra_shape_format(&value->shape).text, (long long)columns,
        (long long)rows);
    BESRA_SUPPORT(j->translator.b, value->shape.dims[0] % batch_of(j) == 0,
                  "`%.200s` mixes the images of a batch; pass one at a time", ref.node->name);
    return besra_build_reshape(j->translator.b, value,
                               (besra_shape){3, {batch_of(j), rows, columns}});
}

static besra_value *priors_of(job *j) {
    const tf_detector *d = &j->source->detector;
    besra_builder *b = j->translator.b;
    besra_value *joined = d->priors ? NULL : tf_value(&j->translator, d->prior_boxes);
    b->name = "priors";
    if (joined) return besra_split_prior_boxes(b, joined, (float[4]){0});
    return besra_build_value(b, BESRA_F32, (besra_shape){2, {d->ssd.row_count, 4}}, d->priors);
}

/* The head's tensors have these names in every SSD, unless a node has the same. */
static besra_value *head_tensor(job *j, const char *name) {
    enum { OFFSETS, LOGITS, PRIORS, ANCHORS };
    const tf_detector *d = &j->source->detector;
    besra_builder *b = j->translator.b;
    int which = besra_text_choice(name, "offsets|logits|priors|anchors");
    if (which < 0 || !j->source->states_head)
        BESRA_BUILD_FAIL(b, BESRA_ERR_ARGUMENT,
                         "has no tensor named `%.200s`; expected the name of a node%s", name,
                         j->source->states_head ? ", or offsets, logits, anchors or priors" : "");
    besra_value *priors = priors_of(j);
    int64_t rows = priors->shape.dims[0];
    if (which == OFFSETS) return as_rows(j, d->offsets, rows, 4);
    if (which == LOGITS) return as_rows(j, d->scores, rows, d->ssd.column_count);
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
    if (stored && stored->is_transposed)
        value = besra_build_transpose(t->b, value, (besra_transpose_attrs){{2, 3, 1, 0}});
    value = besra_build_in_arena(t->b, value);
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
        if (ports[i].value) besra_build_output(b, ports[i]);
    }
    if (b->graph->output_count == count) return;
    besra_build_output(b, (besra_port){"offsets", BESRA_F32, head_tensor(j, "offsets")});
    besra_build_output(b, (besra_port){"logits", BESRA_F32, head_tensor(j, "logits")});
    j->instance->tail = tf_nms_tail(b, d, ports, count);
}

/* Raw offsets do not show their order, but the Object Detection API's layers have its names. */
static bool is_from_detection_api(const tf_graph *graph) {
    for (const tf_node *node = graph->first; node; node = node->next)
        if (strstr(node->name, "BoxPredictor")) return true;
    return false;
}

static void build_detector(job *j) {
    const tf_model *source = j->source;
    besra_builder *b = j->translator.b;
    for (int i = 0; i < source->output_count; i++) {
        besra_value *value = tf_value(&j->translator, source->outputs[i]);
        if (!value->constant)
            besra_build_output(b, (besra_port){source->outputs[i].node->name, value->type, value});
    }
    BESRA_SUPPORT(b, b->graph->output_count, "none of its outputs depends on the picture");
    j->hints->batch = j->binding.batch;
    j->hints->y_first = is_from_detection_api(&source->graph);
    if (!source->states_head) return;
    const tf_detector *d = &source->detector;
    besra_value *priors = priors_of(j);
    int64_t rows = priors->shape.dims[0];
    j->hints->ssd = (besra_ssd_hint){.stated = &d->ssd,
                                     .offsets = as_rows(j, d->offsets, rows, 4),
                                     .scores = as_rows(j, d->scores, rows, d->ssd.column_count),
                                     .priors = priors};
}

static void build(besra_builder *b, void *context) {
    job *j = context;
    const tf_model *source = j->source;
    bool for_tensors = j->binding.output_count || j->binding.shape_count;
    BESRA_SUPPORT(b, source->output_count || j->binding.output_count,
                  "%s. It still gives the tensors that you choose with `outputs`",
                  j->model->head.problem);
    j->translator = tf_translator_for(b, &source->graph);
    j->translator.skips_weights = j->binding.only_shapes;
    j->hints->needs_simplifying = true;
    add_input(j, for_tensors);
    if (!for_tensors) {
        build_detector(j);
        return;
    }
    add_chosen_outputs(j);
    j->hints->problem = "this engine was created with input shapes, for tensors";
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

besra_status tf_build(const besra_model *model, besra_binding binding, besra_instance *instance,
                      besra_hints *hints, besra_error *error) {
    job j = {model, model->source, binding, instance, hints};
    int64_t limit = tf_byte_limit(model, binding);
    besra_builder b = {&instance->graph, error, "", limit, 16 * limit};
    besra_status status = besra_build_run(&b, build, &j);
    if (status == BESRA_OK) return BESRA_OK;
    tf_blame(&j.translator, error);
    besra_error_prefix(error, "%s", model->name);
    return status;
}
