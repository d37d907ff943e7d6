/* From a model to a graph with static shapes. An engine that detects enters the graph where its
 * input has been dequantised. One for tensors takes the input's own type. */
#include "import/input_size.h"
#include "import/tflite/source.h"

/* Limits on what a graph may take. */
enum {
    LEAST_BYTES = 64 << 20,
    BYTES_PER_NODE = 8192,
    BYTES_PER_PARAMETER = 64,
    BYTES_PER_PIXEL = 256,
    MOST_COUNTED_PIXELS = 1 << 24,
    WORK_PER_BYTE = 16
};

typedef struct {
    const besra_model *model;
    const lite_model *source;
    besra_binding binding;
    besra_instance *instance;
    besra_hints *hints;
    tf_detector *detector; /* Only while it is being read, with the region for its priors. */
    besra_region *kept;
    tf_translator translator;
    bool is_resized; /* An input has another shape than the file notes. */
} job;

static bool is_for_tensors(const job *j) {
    return j->binding.output_count || j->binding.shape_count || !j->model->channels;
}

/* ---- Inputs */

static const besra_input_shape *given_shape(const job *j, int index) {
    const char *name = j->source->file.inputs.at[index]->name;
    for (int i = 0; i < j->binding.shape_count; i++) {
        const besra_input_shape *shape = &j->binding.shapes[i];
        if (shape->name ? strcmp(shape->name, name) == 0 : i == index) return shape;
    }
    return NULL;
}

static void bind_size(job *j, const lite_tensor *picture, bool has_given_shape,
                      besra_shape *shape) {
    int first = j->source->is_channels_last ? 1 : 2;
    const int64_t own[] = {j->model->height, j->model->width};
    const int64_t asked[] = {j->binding.height, j->binding.width};
    for (int i = 0; i < 2; i++) {
        bool is_open = picture->open_axes >> (first + i) & 1;
        BESRA_SUPPORT(j->translator.b, is_open || !asked[i] || asked[i] == own[i],
                      "was exported for an input of %lldx%lld, and cannot take %lldx%lld",
                      (long long)own[1], (long long)own[0], (long long)asked[1],
                      (long long)asked[0]);
        if (asked[i] || !has_given_shape) shape->dims[first + i] = asked[i] ? asked[i] : own[i];
    }
}

static besra_port add_input(job *j, int index) {
    tf_translator *t = &j->translator;
    const lite_tensor *input = j->source->file.inputs.at[index];
    const besra_input_shape *given = given_shape(j, index);
    bool is_picture = index == 0 && j->model->channels;
    besra_shape shape = input->shape;
    if (given && given->rank != (size_t)shape.rank) given = NULL;
    for (int axis = 0; given && axis < shape.rank; axis++)
        if (input->open_axes >> axis & 1) shape.dims[axis] = given->dims[axis];
    if (is_picture) bind_size(j, input, given, &shape);
    j->is_resized |= !besra_shape_equal(&shape, &input->shape);

    bool takes_reals = input->scale && (!is_for_tensors(j) || besra_type_size(input->type) > 1);
    besra_port port = {.name = input->name, .type = takes_reals ? BESRA_F32 : input->type};
    port.channels_last = is_picture && j->source->is_channels_last;
    bool holds_reals = is_picture || input->scale || besra_type_is_real(port.type);
    besra_type type = holds_reals ? BESRA_F32 : port.type == BESRA_I32 ? BESRA_I64 : port.type;
    t->b->name = input->name;
    besra_value *value = port.channels_last ? tf_new_picture(t, shape.dims)
                                            : besra_build_value(t->b, type, shape, NULL);
    port.value = port.channels_last ? besra_nchw_under(value) : value;
    tf_substitute(t, takes_reals ? input->ref : (tf_ref){input->placeholder}, value);
    return port;
}

static void add_inputs(besra_builder *b, job *j) {
    const lite_file *file = &j->source->file;
    j->translator = tf_translator_for(b, &file->graph);
    b->graph->inputs = BESRA_BUILD_NEW(b, besra_port, file->inputs.count);
    for (int i = 0; i < file->inputs.count; i++) b->graph->inputs[i] = add_input(j, i);
    b->graph->input_count = file->inputs.count;
}

/* ---- Outputs */

static void add_output(job *j, const lite_tensor *tensor) {
    tf_translator *t = &j->translator;
    besra_value *value = besra_build_in_arena(t->b, tf_value(t, tensor->ref));
    besra_build_output(t->b, lite_port_of(tensor, value));
}

static const lite_tensor *tensor_named(job *j, const char *name) {
    const lite_file *file = &j->source->file;
    for (int i = file->tensor_count - 1; i >= 0 && name; i--)
        if (file->tensors[i].ref.node && strcmp(file->tensors[i].name, name) == 0)
            return &file->tensors[i];
    BESRA_BUILD_FAIL(j->translator.b, BESRA_ERR_ARGUMENT,
                     "has no tensor named `%.200s`; expected a name from the file, as `besra "
                     "inspect` lists them with its layers",
                     name ? name : "");
}

static besra_value *as_rows(job *j, tf_ref ref, int64_t columns) {
    int64_t batch = j->translator.b->graph->inputs[0].value->shape.dims[BESRA_AXIS_N];
    besra_shape shape = {3, {batch, j->source->detector.ssd.row_count, columns}};
    return besra_build_reshape(j->translator.b, tf_value(&j->translator, ref), shape);
}

/* For tensors, the outputs of TFLite_Detection_PostProcess are computed on the host. */
static void add_stated_head(job *j) {
    besra_builder *b = j->translator.b;
    const tf_detector *d = &j->source->detector;
    besra_ssd_hint ssd = {.stated = &d->ssd, .offsets = as_rows(j, d->offsets, 4)};
    ssd.scores = as_rows(j, d->scores, d->ssd.column_count);
    besra_build_output(b, (besra_port){.name = "offsets", .value = ssd.offsets});
    besra_build_output(b, (besra_port){.name = "logits", .value = ssd.scores});
    if (!is_for_tensors(j)) {
        b->name = "priors";
        ssd.priors =
            besra_build_value(b, BESRA_F32, (besra_shape){2, {d->ssd.row_count, 4}}, d->priors);
        j->hints->ssd = ssd;
        return;
    }
    lite_tensors outputs = j->source->file.outputs;
    besra_port *ports = BESRA_BUILD_NEW(b, besra_port, outputs.count);
    for (int i = 0; i < outputs.count; i++) {
        tf_ref origin = tf_origin(b, outputs.at[i]->ref);
        BESRA_SUPPORT(b, tf_is(origin.node, TF_LITE_OP) && origin.port < TF_NMS_OUTPUT_COUNT,
                      "its output `%.200s` is not one of " TF_LITE_OP
                      "'s; choose it with `outputs`",
                      outputs.at[i]->name);
        ports[i].name = tf_nms_output_names(TF_LITE_OUTPUTS)[origin.port];
    }
    j->instance->tail = tf_nms_tail(b, d, ports, outputs.count);
    for (int i = 0; i < outputs.count; i++)
        j->instance->tail->outputs[i].name = outputs.at[i]->name;
}

/* Old converters leave some shapes empty, or without their axes of length 1. */
static void check_noted_shapes(job *j) {
    const lite_file *file = &j->source->file;
    tf_translator *t = &j->translator;
    for (const lite_tensor *own = file->tensors; own < file->tensors + file->tensor_count; own++) {
        const tf_node *node = own->ref.node;
        if (!node || !t->slots[node->number].count || own->open_axes || !own->shape.rank) continue;
        const besra_shape *found = &tf_computed(t, own->ref)->shape;
        t->node = node;
        BESRA_EXPECT(t->b, besra_shape_count(found) == besra_shape_count(&own->shape),
                     "gives %s, and the file says %s", besra_shape_format(found).text,
                     besra_shape_format(&own->shape).text);
        t->node = NULL;
    }
}

static void build(besra_builder *b, void *context) {
    job *j = context;
    const lite_file *file = &j->source->file;
    add_inputs(b, j);
    if (j->binding.output_count)
        for (int i = 0; i < j->binding.output_count; i++)
            add_output(j, tensor_named(j, j->binding.outputs[i]));
    else if (j->source->states_head)
        add_stated_head(j);
    else if (file->chosen_count && !is_for_tensors(j))
        j->instance->tail = lite_make_tail(&j->translator, file);
    else
        for (int i = 0; i < file->outputs.count; i++) add_output(j, file->outputs.at[i]);
    if (!j->is_resized) check_noted_shapes(j);

    besra_hints *hints = j->hints;
    hints->needs_simplifying = true;
    hints->batch = j->model->head.from_tail && !is_for_tensors(j) ? 1 : j->binding.batch;
    besra_ultralytics_give_hints(&j->source->metadata.ultralytics, hints);
    hints->has_labels = j->source->metadata.labels != NULL;
    bool takes_levels = file->inputs.at[0]->scale && b->graph->inputs[0].type != BESRA_F32;
    if (is_for_tensors(j) && (takes_levels || j->source->states_head))
        hints->problem = "this engine was created with input shapes, for tensors";
}

static void read_head(besra_builder *b, void *context) {
    job *j = context;
    tf_detector *d = j->detector;
    add_inputs(b, j);
    BESRA_SUPPORT(b, j->model->channels && b->graph->inputs[0].value->shape.dims[BESRA_AXIS_N] == 1,
                  "has " TF_LITE_OP "; expected one picture as its input");
    besra_refuse_given_priors(b, &j->model->settings);
    j->translator.skips_weights = true;
    d->ssd.head = (besra_head){.nms_description = "IoU", .preprocessings = "tensorflow|ultraface"};
    tf_read_lite_node(&j->translator, d);
    size_t size = (size_t)d->ssd.row_count * 4 * sizeof *d->priors;
    d->priors = besra_region_copy(j->kept, d->priors, size);
    if (!d->priors) besra_build_stop(b, BESRA_OUT_OF_MEMORY(b->error));
}

static besra_status run(job *j, void (*step)(besra_builder *, void *), besra_graph *graph,
                        besra_error *error) {
    const besra_model *model = j->model;
    int64_t pixels =
        BESRA_MAX(j->binding.width * j->binding.height, (int64_t)model->width * model->height);
    int64_t limit = LEAST_BYTES + (int64_t)BYTES_PER_NODE * j->source->file.graph.node_count +
                    BYTES_PER_PARAMETER * (int64_t)model->parameter_count +
                    BYTES_PER_PIXEL * BESRA_MIN(pixels, MOST_COUNTED_PIXELS);
    besra_builder b = {.graph = graph,
                       .error = error,
                       .name = "",
                       .bytes_left = limit,
                       .work_left = WORK_PER_BYTE * limit};
    besra_status status = besra_build_run(&b, step, j);
    if (status == BESRA_OK) return BESRA_OK;
    const tf_node *failed = j->translator.node;
    tf_blame(&j->translator, error);
    if (model->has_open_shapes && failed && tf_is(failed, "ConcatV2|Add|Mul"))
        besra_blame_input_size(graph, error);
    besra_error_prefix(error, "%s", model->name);
    return status;
}

besra_status lite_read_head(besra_model *model, tf_detector *detector, besra_error *error) {
    job j = {.model = model, .source = model->source, .detector = detector, .kept = &model->region};
    besra_graph scratch = {0};
    besra_status status = run(&j, read_head, &scratch, error);
    besra_graph_free(&scratch);
    return status;
}

besra_status lite_build(const besra_model *model, besra_binding binding, besra_instance *instance,
                        besra_hints *hints, besra_error *error) {
    job j = {.model = model,
             .source = model->source,
             .binding = binding,
             .instance = instance,
             .hints = hints};
    return run(&j, build, &instance->graph, error);
}
