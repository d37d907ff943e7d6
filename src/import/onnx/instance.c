/* From a parsed file to a graph with static shapes, its tail and its hints. */
#include "import/input_size.h"
#include "import/onnx/source.h"

typedef struct {
    const besra_model *model;
    const onnx_model *source;
    besra_binding binding;
    besra_instance *instance;
    besra_hints *hints;
    onnx_translator translator;
} job;

static const besra_input_shape *given_shape(const job *j, int index) {
    const char *name = j->source->file.tensors[j->source->file.graph.inputs[index].tensor].name;
    for (int i = 0; i < j->binding.shape_count; i++) {
        const besra_input_shape *given = &j->binding.shapes[i];
        if (given->name ? strcmp(given->name, name) == 0 : i == index) return given;
    }
    return NULL;
}

static void bind_picture(job *j, besra_shape *shape) {
    if (!j->source->channels_last && shape->dims[1] < 0) shape->dims[1] = j->model->channels;
    int64_t *sides = shape->dims + (j->source->channels_last ? 1 : 2);
    const int64_t asked[] = {j->binding.height, j->binding.width},
                  usual[] = {j->model->height, j->model->width};
    for (int i = 0; i < 2; i++) {
        BESRA_SUPPORT(j->translator.b, !asked[i] || sides[i] < 0 || asked[i] == sides[i],
                      "was exported for an input of %dx%d, and cannot take %lldx%lld; export it at "
                      "that size, or with dynamic axes",
                      j->model->width, j->model->height, (long long)asked[1], (long long)asked[0]);
        if (sides[i] < 0) sides[i] = asked[i] ? asked[i] : usual[i];
    }
}

static besra_shape bind_shape(job *j, int index) {
    const onnx_port *port = &j->source->file.graph.inputs[index];
    const besra_input_shape *given = given_shape(j, index);
    besra_shape shape = port->shape;
    if (given && (shape.rank < 0 || (size_t)shape.rank == given->rank)) {
        for (int axis = 0; axis < (int)given->rank; axis++)
            if (shape.rank < 0 || shape.dims[axis] < 0) shape.dims[axis] = given->dims[axis];
        shape.rank = (int)given->rank;
        if (index == 0 && shape.rank && !j->hints->batch) j->hints->batch = given->dims[0];
    }
    if (index == 0 && j->source->takes_picture) bind_picture(j, &shape);
    if (shape.rank > 0 && shape.dims[0] < 0) shape.dims[0] = j->hints->batch ? j->hints->batch : 1;
    bool is_bound = shape.rank >= 0;
    for (int axis = 0; axis < shape.rank; axis++) is_bound &= shape.dims[axis] > 0;
    /* torchvision's detectors are often given a list of such. */
    bool lacks_batch = index == 0 && port->shape.rank == 3 && port->shape.dims[0] == 3;
    BESRA_SUPPORT(
        j->translator.b, is_bound,
        "its input `%s` has a symbolic or empty shape; give one, as `besra run` does from "
        "its files%s",
        j->source->file.tensors[port->tensor].name,
        lacks_batch ? ". To detect, export it with one tensor of [1, 3, H, W]" : "");
    return shape;
}

/* DETR's mask of the pixels that are no padding, from which it counts its positions. */
static bool is_pixel_mask(const job *j, int index) {
    const onnx_file *file = &j->source->file;
    const onnx_port *port = &file->graph.inputs[index];
    bool counts = false;
    for (int i = 0; index == 1 && i < file->graph.node_count; i++)
        counts |= strcmp(file->graph.nodes[i].op, "CumSum") == 0;
    return counts && j->source->takes_picture && port->shape.rank == 3 &&
           strcmp(file->tensors[port->tensor].name, "pixel_mask") == 0;
}

/* A picture fills the input, and with a constant mask the attention needs none. */
static besra_value *full_mask(job *j, const onnx_port *port) {
    besra_builder *b = j->translator.b;
    const int64_t *dims = b->graph->inputs[0].value->shape.dims,
                  usual[] = {dims[0], dims[2], dims[3]};
    besra_shape shape = port->shape;
    for (int axis = 0; axis < 3; axis++)
        if (shape.dims[axis] < 0) shape.dims[axis] = usual[axis];
    return besra_build_broadcast(b, besra_build_scalar(b, onnx_inner_type(b, port->element), 1),
                                 shape);
}

static void add_inputs(job *j) {
    onnx_translator *t = &j->translator;
    const onnx_graph *file = &t->file->graph;
    besra_graph *graph = t->b->graph;
    graph->inputs = BESRA_BUILD_NEW(t->b, besra_port, file->input_count);
    for (int i = 0; i < file->input_count; i++) {
        const onnx_port *port = &file->inputs[i];
        const char *name = t->b->name = t->file->tensors[port->tensor].name;
        besra_type type = onnx_port_type(port->element);
        BESRA_SUPPORT(t->b, type >= 0 && port->tensor && !t->slots[port->tensor].value,
                      "its input `%s` is %s; expected one of that name, of FLOAT, FLOAT16, INT64, "
                      "INT32, INT8, UINT8 or BOOL",
                      name, onnx_type_name(port->element));
        j->hints->takes_mask |= is_pixel_mask(j, i);
        if (is_pixel_mask(j, i) && !given_shape(j, i)) {
            t->slots[port->tensor].value = full_mask(j, port);
            continue;
        }
        besra_shape shape = bind_shape(j, i);
        bool is_picture = i == 0 && j->source->takes_picture,
             turns = is_picture && j->source->channels_last;
        if (turns)
            shape = (besra_shape){4, {shape.dims[0], shape.dims[3], shape.dims[1], shape.dims[2]}};
        besra_value *value = besra_build_value(
            t->b, is_picture ? BESRA_F32 : onnx_inner_type(t->b, port->element), shape, NULL);
        graph->inputs[graph->input_count++] = (besra_port){name, type, value, turns};
        /* Bytes are held as reals, so the cast that usually comes next costs nothing. */
        if (is_picture && type == BESRA_U8) value = besra_build_cast(t->b, value, BESRA_U8);
        t->slots[port->tensor].value = turns ? besra_build_move_axis(t->b, value, 1, 3) : value;
    }
}

static const onnx_port *chosen_outputs(job *j) {
    onnx_translator *t = &j->translator;
    onnx_port *ports = BESRA_BUILD_NEW(t->b, onnx_port, j->binding.output_count);
    for (int i = 0; i < j->binding.output_count; i++) {
        const char *name = j->binding.outputs[i] ? j->binding.outputs[i] : "";
        for (int32_t tensor = 1; tensor < t->file->tensor_count; tensor++)
            if (strcmp(t->file->tensors[tensor].name, name) == 0) ports[i].tensor = tensor;
        if (!ports[i].tensor)
            BESRA_BUILD_FAIL(t->b, BESRA_ERR_ARGUMENT,
                             "has no tensor named `%s`; expected a name from the file, as `besra "
                             "inspect` lists them with its layers",
                             name);
    }
    return ports;
}

static void add_outputs(job *j) {
    onnx_translator *t = &j->translator;
    int count = j->binding.output_count ? j->binding.output_count : t->file->graph.output_count;
    const onnx_port *ports = j->binding.output_count ? chosen_outputs(j) : t->file->graph.outputs;
    bool has_tail = false;
    /* A constant output needs no node, but the tail is what can give one. */
    for (int i = 0; i < count; i++) {
        const besra_value *value = onnx_value(t, ports[i].tensor);
        has_tail |= !value || value->constant;
    }
    if (has_tail) j->instance->tail = onnx_make_tail(t, ports, count);
    for (int i = 0; i < count && !has_tail; i++) {
        besra_value *value = onnx_value(t, ports[i].tensor);
        besra_build_output(t->b, (besra_port){t->file->tensors[ports[i].tensor].name,
                                              onnx_output_type(t, &ports[i], value), value});
    }
}

/* The place of the first node of that operator in the tail, from `first` on; or the tail's end. */
static int find_in_tail(const onnx_translator *t, int first, const char *op) {
    while (first < t->tail_count && strcmp(t->tail[first]->op, op) != 0) first++;
    return first;
}

/* A second stage starts with RoiAlign. Its classes are those of the layer before its softmax. */
static void describe_second_stage(const onnx_translator *t, besra_hints *hints) {
    int first = find_in_tail(t, 0, "RoiAlign");
    int softmax = find_in_tail(t, first, "Softmax");
    if (softmax == t->tail_count || !t->tail[softmax]->input_count) return;
    if (find_in_tail(t, first, "Conv") < t->tail_count)
        hints->problem = "its second stage has convolutions, which the CPU would take minutes for";
    for (int i = first; i < softmax; i++) {
        const onnx_node *layer = t->tail[i];
        if (strcmp(layer->op, "Gemm") != 0 || layer->input_count < 3 || !layer->output_count ||
            layer->outputs[0] != t->tail[softmax]->inputs[0])
            continue;
        const besra_value *bias = t->slots[layer->inputs[2]].value;
        if (bias) hints->second_stage_classes = (int)besra_shape_count(&bias->shape);
    }
}

static void give_hints(job *j) {
    const onnx_translator *t = &j->translator;
    const besra_graph *graph = t->b->graph;
    besra_hints *hints = j->hints;
    hints->needs_simplifying = true;
    besra_ultralytics_give_hints(&j->source->ultralytics, hints);
    besra_configs_give_hints(&j->source->configs, hints);
    describe_second_stage(t, hints);
    hints->takes_scale_factor =
        graph->input_count == 2 && graph->inputs[1].type == BESRA_F32 &&
        besra_shape_equal(&graph->inputs[1].value->shape,
                          &(besra_shape){2, {graph->inputs[0].value->shape.dims[0], 2}});
    if (hints->nms_count)
        hints->tail_thresholds = (besra_own_thresholds){.iou = hints->nms.options.iou_threshold,
                                                        .can_be_replaced = true};
    else if (j->instance->tail)
        hints->tail_thresholds = onnx_find_thresholds(t->b, t->file);
    for (int i = 0; i < t->tail_count; i++)
        hints->tail_has_nms |= besra_text_choice(t->tail[i]->op, "NonMaxSuppression|If") >= 0;
}

static void translate_all(besra_builder *b, void *context) {
    job *j = context;
    onnx_translator *t = &j->translator;
    const onnx_file *file = &j->source->file;
    *t = (onnx_translator){b, file, .hints = j->hints};
    t->slots = BESRA_BUILD_NEW(b, onnx_slot, file->tensor_count);
    t->tail = BESRA_BUILD_NEW(b, const onnx_node *, file->node_count + file->tensor_count);
    add_inputs(j);
    for (int i = 0; i < file->graph.node_count; i++) onnx_translate(t, &file->graph.nodes[i]);
    t->node = NULL;
    add_outputs(j);
    give_hints(j);
}

besra_status onnx_build(const besra_model *model, besra_binding binding, besra_instance *instance,
                        besra_hints *hints, besra_error *error) {
    const onnx_model *source = model->source;
    job j = {model, source, binding, instance, hints};
    /* A tail finds the boxes of one image at a time. */
    bool detects_on_host = model->head.from_tail && !binding.output_count && !binding.shape_count;
    hints->batch = detects_on_host ? 1 : binding.batch;
    /* Anchors and grids grow with the picture. */
    int64_t pixels = binding.width * binding.height * BESRA_MAX(binding.batch, 1);
    int64_t limit = ONNX_LEAST_BYTES + 16 * source->size + 64 * BESRA_MIN(pixels, INT32_MAX);
    besra_builder b = {&instance->graph, error, "", limit, 16 * limit};
    besra_status status = besra_build_run(&b, translate_all, &j);
    if (status == BESRA_OK) return BESRA_OK;
    onnx_blame(&j.translator, error);
    const onnx_node *failed = j.translator.node;
    if (model->has_open_shapes && model->channels && failed &&
        besra_text_choice(failed->op, "Concat|Add|Sum|Mul") >= 0)
        besra_blame_input_size(&instance->graph, error);
    besra_error_prefix(error, "%s", model->name);
    return status;
}
