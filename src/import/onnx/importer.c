/* Loads an ONNX model: parses it, checks its operators, and surveys it for a head. */
#include "import/onnx/importer.h"

#include <stdio.h>
#include <stdlib.h>

#include "import/transformers/config.h"

enum { USUAL_SIDE = 640, MOST_LISTED = 48 };

static const onnx_operator *operator_for(const onnx_node *node) {
    const onnx_operator *op;
    bool is_standard = !*node->domain || strcmp(node->domain, "ai.onnx") == 0;
    for (size_t i = 0; (op = onnx_operator_at(i)); i++)
        if (strcmp(op->name, node->op) == 0 && (is_standard || op->is_plugin)) return op;
    return NULL;
}

typedef struct {
    const onnx_node *first[MOST_LISTED];
    int counts[MOST_LISTED], kinds;
} unknown_operators;

static void resolve_operators(onnx_graph *graph, unknown_operators *unknown) {
    for (onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (int i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].graph) resolve_operators(node->attributes[i].graph, unknown);
        if ((node->translation = operator_for(node))) continue;
        int kind = 0;
        while (kind < unknown->kinds && strcmp(unknown->first[kind]->op, node->op) != 0) kind++;
        if (kind == unknown->kinds && kind < MOST_LISTED) unknown->first[unknown->kinds++] = node;
        if (kind < MOST_LISTED) unknown->counts[kind]++;
    }
}

/* Node names are cut short as the list grows, so that every operator has room. */
static void check_operators(besra_builder *b, onnx_file *file) {
    unknown_operators unknown = {0};
    resolve_operators(&file->graph, &unknown);
    char list[820] = "";
    size_t length = 0;
    for (int i = 0; i < unknown.kinds && length < sizeof list; i++) {
        const onnx_node *node = unknown.first[i];
        char more[24] = "";
        int room = 800 / unknown.kinds - 32, size = (int)strnlen(node->name, 4096);
        if (unknown.counts[i] > 1)
            snprintf(more, sizeof more, " and %d more", unknown.counts[i] - 1);
        length += (size_t)snprintf(list + length, sizeof list - length, ", %.40s%s%.40s",
                                   node->domain, *node->domain ? "." : "", node->op);
        if (room > 0 && length < sizeof list)
            length += (size_t)snprintf(list + length, sizeof list - length, " (`%s`%s)",
                                       node->name + BESRA_MAX(size - room, 0), more);
    }
    if (unknown.kinds)
        BESRA_BUILD_FAIL(b, BESRA_ERR_UNSUPPORTED,
                         "Besra does not compute %s. docs/operators.md lists what it does",
                         list + 2);
}

static void mark_layer_inputs(onnx_file *file) {
    for (int i = file->graph.node_count - 1; i >= 0; i--) {
        const onnx_node *node = &file->graph.nodes[i];
        bool feeds = besra_text_choice(node->op, "Conv|Gemm|MatMul") >= 0;
        for (int j = 0; j < node->output_count; j++)
            feeds |= node->outputs[j] && file->tensors[node->outputs[j]].feeds_layer;
        for (int j = 0; j < node->input_count; j++)
            file->tensors[node->inputs[j]].feeds_layer |= feeds;
    }
}

typedef struct {
    besra_model *model;
    onnx_model *source;
    onnx_parser parser;
} loading;

static bool has_colours(int64_t channels) { return channels == 1 || channels == 3; }

static void describe_input(besra_model *model, onnx_model *source) {
    const onnx_graph *graph = &source->file.graph;
    if (graph->input_count == 0 || graph->inputs[0].shape.rank != 4) return;
    const int64_t *dims = graph->inputs[0].shape.dims;
    besra_type type = onnx_port_type(graph->inputs[0].element);
    source->channels_last = !has_colours(dims[1]) && has_colours(dims[3]);
    source->takes_picture = (besra_type_is_real(type) || type == BESRA_U8) &&
                            (has_colours(dims[1]) || source->channels_last);
    if (!source->takes_picture) return;
    model->channels = (int)dims[source->channels_last ? 3 : 1];
    const char *noted = onnx_property_of(&source->file, "imgsz");
    for (int i = 0; i < 2; i++) {
        char *end = NULL;
        int64_t side = dims[(source->channels_last ? 1 : 2) + i],
                usual = noted ? strtol(noted + strspn(noted, "[(, "), &end, 10) : 0;
        if (usual > 0 && *end == ',') noted = end;
        if (side < 0)
            side = model->settings.size.count ? (int64_t)model->settings.size.values[1 - i]
                   : usual > 0                ? usual
                                              : USUAL_SIDE;
        *(i ? &model->width : &model->height) = (int)BESRA_MIN(side, INT32_MAX);
    }
}

static void read_file(besra_builder *b, void *context) {
    loading *l = context;
    onnx_model *source = l->source;
    onnx_parse(b, &l->parser);
    check_operators(b, &source->file);
    mark_layer_inputs(&source->file);
    const char *names = onnx_property_of(&source->file, "names");
    if (names) source->name_count = onnx_read_names(b, names, &source->names);
    if (names && !source->name_count)
        besra_model_warn(l->model, "%s: the class names in its metadata are no Python dict or list",
                         l->model->name);
    source->size = 4 * (int64_t)source->file.parameter_count;
    l->model->layer_count = source->file.node_count;
    l->model->parameter_count = source->file.parameter_count;
    describe_input(l->model, source);
}

static besra_status survey(besra_model *model, const onnx_model *source, besra_error *error) {
    besra_instance instance = {0};
    besra_error why;
    const int64_t *dims = source->file.graph.inputs[0].shape.dims;
    besra_status status =
        onnx_build(model, (besra_binding){0}, &instance, &model->preprocess, &why);
    bool is_dynamic = source->file.graph.input_count > 1 || dims[2] < 0 ||
                      dims[source->channels_last ? 1 : 3] < 0;
    /* It may yet run with shapes that the caller gives. */
    bool may_run =
        status == BESRA_OK || (is_dynamic && !model->settings.head &&
                               !model->settings.priors.count && status != BESRA_ERR_MEMORY);
    const char *problem = status == BESRA_OK ? instance.head.problem : why.message;
    if (status == BESRA_OK) model->head = instance.head;
    model->head.levels = NULL;
    model->head.problem = problem ? besra_region_format(&model->region, "%s", problem) : NULL;
    besra_instance_release(&instance);
    if (!may_run) return BESRA_FAIL(error, status, "%s", why.message);
    return problem && !model->head.problem ? BESRA_OUT_OF_MEMORY(error) : BESRA_OK;
}

/* An export from the transformers library has that library's configs beside it. */
static besra_status apply_configs(besra_model *model, const onnx_model *source, const char *path,
                                  besra_error *error) {
    const int64_t *sides =
        source->file.graph.inputs[0].shape.dims + (source->channels_last ? 1 : 2);
    besra_configs configs = {0};
    if (path && source->file.graph.output_count == 2 &&
        strcmp(source->file.tensors[source->file.graph.inputs[0].tensor].name, "pixel_values") == 0)
        BESRA_TRY(besra_configs_read(model, path, &configs, error));
    return besra_configs_apply(&configs, model, sides[0] < 0 && sides[1] < 0, error);
}

static besra_status onnx_load(besra_model *model, const char *path, besra_bytes file,
                              const besra_model_options *options, besra_error *error) {
    if (options->weights || options->weights_path)
        return BESRA_FAIL(error, BESRA_ERR_ARGUMENT,
                          "%s: an ONNX model has its own weights; leave out the others",
                          model->name);
    onnx_model *source = BESRA_NEW(&model->region, onnx_model, 1);
    if (!source) return BESRA_OUT_OF_MEMORY(error);
    model->source = source;
    model->preprocess =
        (besra_preprocess){BESRA_RESIZE_STRETCH, BESRA_CHANNELS_RGB, {0}, {255, 255, 255}};
    loading l = {model, source, {file, path, &source->file, &model->files}};
    /* The builder is here for its region and its limits. */
    besra_graph memory = {0};
    besra_builder b = {&memory, error, "", ONNX_LEAST_BYTES + 8 * (int64_t)file.size};
    besra_status status = besra_build_run(&b, read_file, &l);
    besra_region_adopt(&model->region, &memory.region);
    besra_file_close(&l.parser.external);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", model->name);
    BESRA_TRY(status);
    if (!source->takes_picture) {
        model->head.problem = "its first input is no picture of 1 or 3 channels";
        return BESRA_OK;
    }
    BESRA_TRY(survey(model, source, error));
    if (besra_is_query_head(model->head.kind)) BESRA_TRY(apply_configs(model, source, path, error));
    if (!model->head.kind || !source->name_count) return BESRA_OK;
    if (model->head.class_count == 0) model->head.class_count = source->name_count;
    if (source->name_count == model->head.class_count)
        model->class_names = source->names, model->names_source = "its metadata";
    else
        besra_model_warn(model, "%s: its metadata names %d classes, and its head has %d",
                         model->name, source->name_count, model->head.class_count);
    return BESRA_OK;
}

static besra_status onnx_instantiate(const besra_model *model, besra_binding binding,
                                     besra_instance *instance, besra_error *error) {
    besra_preprocess unused;
    return onnx_build(model, binding, instance, &unused, error);
}

/* Every writer starts with the version of the format, which is field 1. */
static bool onnx_recognises(besra_bytes file) {
    return file.size >= 2 && file.data[0] == 8 && file.data[1] >= 1 && file.data[1] < 32;
}

const besra_importer besra_onnx_importer = {"onnx", onnx_recognises, onnx_load, onnx_instantiate};

const char *besra_onnx_operator_at(size_t index, const char **limits) {
    const onnx_operator *op = onnx_operator_at(index);
    if (limits) *limits = op ? op->limits : NULL;
    return op ? op->name : NULL;
}
