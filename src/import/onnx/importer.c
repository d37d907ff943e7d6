/* Loads an ONNX model: parses it, checks its operators, and reads what came with it. */
#include "import/onnx/source.h"

#include <stdlib.h>

#include "import/onnx/deletions.h"
#include "import/onnx/operators.h"

enum { USUAL_SIDE = 640 };

static void mark_readers(onnx_file *file) {
    for (int i = file->graph.node_count - 1; i >= 0; i--) {
        const onnx_node *node = &file->graph.nodes[i];
        bool feeds = besra_text_choice(node->op, "Conv|Gemm|MatMul") >= 0;
        for (int j = 0; j < node->output_count; j++)
            feeds |= node->outputs[j] && file->tensors[node->outputs[j]].feeds_layer;
        bool is_integer_product = besra_text_choice(node->op, "ConvInteger|MatMulInteger") >= 0;
        for (int j = 0; j < node->input_count; j++) {
            onnx_tensor *input = &file->tensors[node->inputs[j]];
            input->feeds_layer |= feeds;
            input->feeds_integer_product |= is_integer_product;
            input->feeds_other_node |= !is_integer_product;
        }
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
    /* Optimum leaves the channels of transformers' input open too. */
    int64_t channels = dims[1] < 0 && onnx_has_input(&source->file, "pixel_values") ? 3 : dims[1];
    source->channels_last = !has_colours(channels) && has_colours(dims[3]);
    source->takes_picture = (besra_type_is_real(type) || type == BESRA_U8) &&
                            (has_colours(channels) || source->channels_last);
    if (!source->takes_picture) return;
    model->channels = (int)(source->channels_last ? dims[3] : channels);
    const int64_t *sides = dims + (source->channels_last ? 1 : 2);
    model->has_open_size = sides[0] < 0 && sides[1] < 0;
    model->has_open_shapes = sides[0] < 0 || sides[1] < 0 || graph->input_count > 1;
    const char *noted = onnx_property_of(&source->file, "imgsz");
    model->size_is_assumed = model->has_open_size && !noted && !model->settings.size.count;
    for (int i = 0; i < 2; i++) {
        char *end = NULL;
        int64_t side = sides[i],
                usual = noted ? strtol(noted + strspn(noted, "[(, "), &end, 10) : 0;
        if (usual > 0 && *end == ',') noted = end;
        if (side < 0)
            side = model->settings.size.count ? (int64_t)model->settings.size.values[1 - i]
                   : usual > 0                ? usual
                                              : USUAL_SIDE;
        *(i ? &model->width : &model->height) = (int)BESRA_MIN(side, INT32_MAX);
    }
}

static void read_metadata(besra_builder *b, besra_model *model, onnx_model *source) {
    besra_ultralytics_metadata *metadata = &source->ultralytics;
    const char *names = onnx_property_of(&source->file, "names");
    const char *stride = onnx_property_of(&source->file, "stride");
    const char *keypoints = onnx_property_of(&source->file, "kpt_shape");
    metadata->task = onnx_property_of(&source->file, "task");
    if (stride) metadata->stride = strtol(stride, NULL, 10);
    if (keypoints && strchr(keypoints, ','))
        metadata->keypoint_width = (int)strtol(strchr(keypoints, ',') + 1, NULL, 10);
    if (names) metadata->name_count = onnx_read_names(b, names, &metadata->names);
    if (names && !metadata->name_count)
        besra_model_warn(model, "%s: the class names in its metadata are no Python dict or list",
                         model->name);
}

static void read_file(besra_builder *b, void *context) {
    loading *l = context;
    onnx_model *source = l->source;
    onnx_parse(b, &l->parser);
    onnx_resolve_operators(b, &source->file);
    mark_readers(&source->file);
    onnx_find_deletions(b, &l->parser);
    read_metadata(b, l->model, source);
    source->size = 4 * (int64_t)source->file.parameter_count;
    l->model->layer_count = source->file.node_count;
    l->model->parameter_count = source->file.parameter_count;
    describe_input(l->model, source);
}

/* An export from transformers or timm has that library's configs beside it. */
static besra_status read_configs(besra_model *model, onnx_model *source, const char *path,
                                 besra_error *error) {
    bool is_of_transformers = onnx_has_input(&source->file, "pixel_values");
    if (!path || !(is_of_transformers || onnx_has_input(&source->file, "input0"))) return BESRA_OK;
    BESRA_TRY(besra_configs_read(model, path, &source->configs, error));
    if (!is_of_transformers && !besra_configs_of_timm(&source->configs))
        source->configs = (besra_configs){0};
    besra_configs_take_map_size(&source->configs, model);
    return BESRA_OK;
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
    loading l = {model, source, {file, path, &source->file, &model->files}};
    /* The builder is here for its region and its limits. */
    besra_graph memory = {0};
    besra_builder b = {&memory, error, "", ONNX_LEAST_BYTES + 8 * (int64_t)file.size};
    besra_status status = besra_build_run(&b, read_file, &l);
    besra_region_adopt(&model->region, &memory.region);
    besra_file_close(&l.parser.external);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", model->name);
    BESRA_TRY(status);
    if (!source->takes_picture)
        model->head.problem = "its first input is no batch of pictures, such as [1, 3, H, W]";
    return read_configs(model, source, path, error);
}

/* Every writer starts with the version of the format, which is field 1. */
static bool onnx_recognises(besra_bytes file) {
    return file.size >= 2 && file.data[0] == 8 && file.data[1] >= 1 && file.data[1] < 32;
}

const besra_importer besra_onnx_importer = {
    .format = "onnx",
    .recognises = onnx_recognises,
    .load = onnx_load,
    .build = onnx_build,
    .describe = onnx_describe,
    .chooses_outputs = true,
};
