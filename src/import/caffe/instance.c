#include "import/caffe/instance.h"

#include <stdio.h>

#include "import/caffe/layer.h"
#include "import/ssd_layers.h"

/* Limits on what a graph may take. Priors and a pool's shares grow with the picture. */
enum {
    LEAST_BYTES = 64 << 20,
    BYTES_PER_PARAMETER = 64,
    BYTES_PER_PIXEL = 256,
    MOST_COUNTED_PIXELS = 1 << 24,
    WORK_PER_BYTE = 16
};

typedef struct {
    const besra_model *model;
    besra_binding binding;
    caffe_translator translator;
} job;

static const caffe_layer_type *type_of(const caffe_layer *layer) {
    static const caffe_layer_type *const lists[] = {caffe_window_layers, caffe_math_layers,
                                                    caffe_shape_layers, caffe_ssd_layers};
    for (size_t i = 0; i < BESRA_COUNT(lists); i++)
        for (const caffe_layer_type *type = lists[i]; type->name; type++)
            if (caffe_has_type(layer, type->name)) return type;
    return NULL;
}

void caffe_check_types(besra_builder *b, const caffe_net *net) {
    char list[600] = "";
    for (int i = 0; i < net->layer_count; i++) {
        const caffe_layer *layer = &net->layers[i];
        if (type_of(layer)) continue;
        char start[64];
        snprintf(start, sizeof start, " %.40s (", layer->type);
        size_t length = strlen(list);
        if (!strstr(list, start))
            snprintf(list + length, sizeof list - length, "%s%s`%.60s`)", length ? "," : "", start,
                     layer->name);
    }
    BESRA_SUPPORT(b, !*list, "Besra does not compute%s. docs/caffe.md lists what it does", list);
}

static besra_shape input_shape(const job *j) {
    const besra_binding *binding = &j->binding;
    besra_shape shape = {4, {1, j->model->channels, j->model->height, j->model->width}};
    if (binding->shape_count && binding->shapes->rank == 4) {
        const int64_t *given = binding->shapes->dims;
        shape = (besra_shape){4, {given[0], j->model->channels, given[2], given[3]}};
    }
    if (binding->batch) shape.dims[BESRA_AXIS_N] = binding->batch;
    if (binding->height) shape.dims[BESRA_AXIS_H] = binding->height;
    if (binding->width) shape.dims[BESRA_AXIS_W] = binding->width;
    return shape;
}

static void translate_layer(caffe_translator *t, caffe_layer *layer) {
    besra_builder *b = t->b;
    t->layer = layer;
    t->type = type_of(layer);
    t->attrs =
        (besra_attributes){.b = b, .list = layer->attributes, .count = layer->attribute_count};
    t->bottoms_read = t->blobs_read = 0;
    b->name = layer->top_count ? t->net->tops[layer->first_top].name : layer->name;
    t->type->translate(t);
    besra_attr_choice(&t->attrs, "phase", "TEST");
    besra_attrs_finish(&t->attrs, "engine|force_nd_im2col");
    BESRA_SUPPORT(b, t->bottoms_read == layer->bottom_count, "has %d bottoms; expected %d",
                  layer->bottom_count, t->bottoms_read);
    BESRA_EXPECT(b, t->blobs_read == layer->blob_count,
                 "has %d blobs in the caffemodel; expected %d. Is it this prototxt's?",
                 layer->blob_count, t->blobs_read);
    int64_t batch = t->tops[0]->shape.dims[BESRA_AXIS_N];
    for (int i = 0; i < layer->top_count && t->tops[layer->first_top]; i++) {
        const besra_value *top = t->tops[layer->first_top + i];
        BESRA_SUPPORT(b, top, "has %d tops; expected %d", layer->top_count, i);
        BESRA_SUPPORT(b, batch == 1 || top->constant || top->shape.dims[0] == batch,
                      "mixes the images of a batch; pass one at a time");
    }
    t->layer = NULL;
}

static void add_output(caffe_translator *t, int top) {
    besra_value *value = besra_build_in_arena(t->b, t->tops[top]);
    besra_build_output(t->b, (besra_port){.name = t->net->tops[top].name, .value = value});
}

static void add_chosen_outputs(job *j) {
    caffe_translator *t = &j->translator;
    t->b->graph->output_count = 0;
    t->hints->ssd = (besra_ssd_hint){0};
    for (int i = 0; i < j->binding.output_count; i++) {
        const char *name = j->binding.outputs[i] ? j->binding.outputs[i] : "";
        int top = caffe_index_get(t->net->latest_tops, name);
        if (top < 0 || !t->tops[top])
            BESRA_BUILD_FAIL(t->b, BESRA_ERR_ARGUMENT,
                             "has no tensor named `%.200s`; expected the top of a layer other than "
                             "DetectionOutput",
                             name);
        add_output(t, top);
    }
}

static void build(besra_builder *b, void *context) {
    job *j = context;
    caffe_translator *t = &j->translator;
    const caffe_net *net = t->net;
    t->b = b;
    t->tops = BESRA_BUILD_NEW(b, besra_value *, net->top_count);
    b->name = net->tops->name;
    t->tops[0] = besra_build_value(b, BESRA_F32, input_shape(j), NULL);
    b->graph->inputs = BESRA_BUILD_NEW(b, besra_port, 1);
    b->graph->inputs[0] = (besra_port){.name = net->tops->name, .value = t->tops[0]};
    b->graph->input_count = 1;
    for (int i = 0; i < net->layer_count; i++) translate_layer(t, &net->layers[i]);
    t->hints->needs_simplifying = true;
    if (t->hints->ssd.stated) besra_refuse_given_priors(b, &j->model->settings);
    if (j->binding.output_count) {
        add_chosen_outputs(j);
        return;
    }
    for (int top = 0; top < net->top_count; top++)
        if (!net->tops[top].is_read && t->tops[top]) add_output(t, top);
    BESRA_EXPECT(b, b->graph->output_count, "has no outputs");
}

static besra_status run(job *j, besra_graph *graph, besra_error *error) {
    besra_shape shape = input_shape(j);
    int64_t pixels = BESRA_MIN(besra_shape_count(&shape) / shape.dims[1], MOST_COUNTED_PIXELS);
    int64_t limit = LEAST_BYTES + BYTES_PER_PARAMETER * (int64_t)j->model->parameter_count +
                    BYTES_PER_PIXEL * pixels;
    besra_builder b = {
        .graph = graph, .error = error, .bytes_left = limit, .work_left = WORK_PER_BYTE * limit};
    besra_status status = besra_build_run(&b, build, j);
    if (status == BESRA_OK) return BESRA_OK;
    const caffe_layer *layer = j->translator.layer;
    if (layer) besra_error_prefix(error, "layer `%.200s` (%.60s)", layer->name, layer->type);
    besra_error_prefix(error, "%s", j->model->name);
    return status;
}

besra_status caffe_invent_weights(besra_model *model, caffe_net *net, besra_error *error) {
    besra_hints hints = {0};
    job j = {.model = model,
             .translator = {.net = net, .hints = &hints, .invented = &model->region}};
    besra_graph scratch = {0};
    besra_status status = run(&j, &scratch, error);
    besra_graph_free(&scratch);
    for (const caffe_layer *layer = net->layers; layer < net->layers + net->layer_count; layer++)
        for (int i = 0; i < layer->blob_count; i++)
            net->parameter_count += (uint64_t)besra_shape_count(&layer->blobs[i].shape);
    return status;
}

besra_status caffe_build(const besra_model *model, besra_binding binding, besra_instance *instance,
                         besra_hints *hints, besra_error *error) {
    job j = {
        .model = model, .binding = binding, .translator = {.net = model->source, .hints = hints}};
    return run(&j, &instance->graph, error);
}
