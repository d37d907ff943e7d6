#include "engine/network.h"

#include <stdio.h>
#include <stdlib.h>

#include "engine/instance.h"
#include "model/task.h"
#include "passes/passes.h"
#include "post/mask.h"

static besra_status instantiate(besra_network *network, besra_binding binding, besra_error *error) {
    const besra_model *model = network->model;
    network->instance.graph.store = network->compiler->store;
    BESRA_TRY(besra_instance_create(model, binding, &network->instance, error));
    int64_t image_count = 1;
    if (model->channels) {
        const int64_t *dims = network->instance.graph.inputs[0].value->shape.dims;
        image_count = dims[BESRA_AXIS_N];
        network->width = (int)dims[BESRA_AXIS_W];
        network->height = (int)dims[BESRA_AXIS_H];
    }
    int64_t batch = binding.batch ? binding.batch : image_count;
    BESRA_REQUIRE(error, batch <= BESRA_MAX_BATCH, "%s: its batch is %lld; expected at most %d",
                  model->name, (long long)batch, BESRA_MAX_BATCH);
    network->batch = (int)batch;
    network->image_count = (int)image_count;
    return BESRA_OK;
}

static besra_status plan_graph(besra_network *network, besra_binding binding, besra_error *error) {
    const besra_compiler *compiler = network->compiler;
    besra_graph *graph = &network->instance.graph;
    besra_status status = BESRA_OK;
    if (compiler->fuser.fuse) {
        besra_fuse_request request = {.compiler = compiler, .binding = binding, .graph = graph};
        BESRA_TRY(compiler->fuser.fuse(compiler->fuser.context, &request, error));
    } else {
        status = besra_passes_fuse(graph, error);
    }
    if (status == BESRA_OK) status = besra_passes_lower_for(graph, &compiler->target, error);
    if (status == BESRA_OK)
        status = besra_plan_for(graph, &compiler->target, &network->plan, error);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", network->model->name);
    return status;
}

static besra_status describe_nodes(besra_network *network, besra_error *error) {
    besra_region *region = &network->instance.graph.region;
    network->descriptions = BESRA_NEW(region, const char *, (size_t)network->plan.node_count);
    if (!network->descriptions) return BESRA_OUT_OF_MEMORY(error);
    for (int i = 0; i < network->plan.node_count; i++) {
        const besra_node *node = network->plan.nodes[i];
        char details[128] = "";
        if (node->op->describe) node->op->describe(node, details, sizeof details);
        network->descriptions[i] = besra_region_format(region, "%s%s", node->op->name, details);
        if (!network->descriptions[i]) return BESRA_OUT_OF_MEMORY(error);
    }
    return BESRA_OK;
}

static besra_status allocate_tensors(besra_network *network, besra_error *error) {
    besra_graph *graph = &network->instance.graph;
    int port_count = graph->input_count + besra_network_outputs(network).count;
    network->tensors = BESRA_NEW(&graph->region, besra_tensor, (size_t)port_count);
    if (!network->tensors) return BESRA_OUT_OF_MEMORY(error);
    if (!network->instance.tail) return BESRA_OK;
    int count = graph->output_count - graph->plane_count;
    network->tail_inputs = BESRA_NEW(&graph->region, besra_tensor, (size_t)count);
    if (!network->tail_inputs) return BESRA_OUT_OF_MEMORY(error);
    for (int i = 0; i < count; i++) {
        besra_tensor *tensor = &network->tail_inputs[i];
        tensor->size = besra_port_size(&graph->outputs[i]);
        tensor->data = besra_region_alloc(&graph->region, tensor->size, 1);
        if (!tensor->data) return BESRA_OUT_OF_MEMORY(error);
    }
    return BESRA_OK;
}

static const char *obstacle_to_task(const besra_network *network) {
    const besra_model *model = network->model;
    const besra_head_layout *layout = &network->instance.layout;
    besra_task task = besra_head_task(&model->head);
    bool has_pixels = layout->map.channels && task != BESRA_TASK_CLASSIFY;
    if (has_pixels && model->preprocess.resize == BESRA_RESIZE_CENTRE_CROP)
        return "a centre crop would hide a part of the picture from its map; use another `resize`";
    if (task == BESRA_TASK_SEGMENT && layout->map.width > BESRA_MOST_MASK_COLUMNS)
        return "its masks are more than 2048 cells wide; use a smaller input size";
    const besra_head_field *mask = besra_head_find_field(&model->head, BESRA_HEAD_MASK);
    if (mask && mask->count * mask->width > BESRA_MOST_COEFFICIENTS)
        return "its masks have more than 512 coefficients";
    if (task == BESRA_TASK_OBB &&
        (layout->unit[0] != (float)network->width || layout->unit[1] != (float)network->height))
        return "its oriented boxes are not in pixels";
    return NULL;
}

static const char *obstacle_to_detecting(const besra_network *network, besra_binding binding) {
    const besra_model *model = network->model;
    if (binding.output_count) return "this engine was created with chosen outputs";
    if (!model->head.kind) return model->head.problem;
    if (network->instance.layout.problem) return network->instance.layout.problem;
    if (model->preprocess_problem) return model->preprocess_problem;
    if (model->channels != 1 && model->channels != 3)
        return "its input has neither 1 nor 3 channels";
    return obstacle_to_task(network);
}

static besra_status compile(besra_network *network, besra_binding binding, besra_network_role role,
                            besra_error *error) {
    BESRA_TRY(instantiate(network, binding, error));
    BESRA_TRY(plan_graph(network, binding, error));
    if (role == BESRA_NETWORK_FIRST) BESRA_TRY(describe_nodes(network, error));
    BESRA_TRY(allocate_tensors(network, error));
    network->cannot_detect = obstacle_to_detecting(network, binding);
    besra_compile_options options = {.plan = &network->plan,
                                     .image_count = network->image_count,
                                     .tuning_folder = network->compiler->tuning_folder,
                                     .may_run_rarely = role == BESRA_NETWORK_FOR_SHAPE};
    besra_runner *runner = network->compiler->runner;
    return runner->backend->compile(runner, &options, &network->program, error);
}

besra_status besra_network_create(const besra_compiler *compiler, besra_binding binding,
                                  besra_network_role role, besra_network **out,
                                  besra_error *error) {
    besra_network *network = calloc(1, sizeof *network);
    if (!network) return BESRA_OUT_OF_MEMORY(error);
    network->compiler = compiler;
    network->model = compiler->model;
    besra_status status = compile(network, binding, role, error);
    if (status == BESRA_OK)
        *out = network;
    else
        besra_network_destroy(network);
    return status;
}

void besra_network_destroy(besra_network *network) {
    if (!network) return;
    if (network->program) network->compiler->runner->backend->discard(network->program);
    besra_instance_release(&network->instance);
    free(network);
}

besra_status besra_network_require_detection(const besra_network *network, besra_error *error) {
    if (!network->cannot_detect) return BESRA_OK;
    return BESRA_FAIL(
        error, BESRA_ERR_UNSUPPORTED,
        "%s cannot detect, because %s; `besra run` and besra_engine_run give its tensors",
        network->model->name, network->cannot_detect);
}

besra_port_list besra_network_inputs(const besra_network *network) {
    const besra_graph *graph = &network->instance.graph;
    return (besra_port_list){.ports = graph->inputs, .count = graph->input_count};
}

besra_port_list besra_network_outputs(const besra_network *network) {
    const besra_graph *graph = &network->instance.graph;
    const besra_tail *tail = network->instance.tail;
    if (tail)
        return (besra_port_list){
            .ports = tail->outputs, .is_variable = tail->is_variable, .count = tail->output_count};
    return (besra_port_list){.ports = graph->outputs,
                             .count = graph->output_count - graph->plane_count};
}

size_t besra_port_size(const besra_port *port) {
    return (size_t)besra_shape_count(&port->value->shape) * besra_type_size(port->type);
}

besra_status besra_network_run_tail(const besra_network *network, const besra_batch *frames,
                                    const besra_tensor *inputs,
                                    const besra_tail_thresholds *thresholds, int *not_finite,
                                    besra_error *error) {
    const besra_backend *backend = network->compiler->runner->backend;
    besra_tail *tail = network->instance.tail;
    BESRA_TRY(
        backend->run(network->program, frames, inputs, network->tail_inputs, not_finite, error));
    tail->thresholds = thresholds;
    besra_status status = tail->run(tail, network->tail_inputs, error);
    tail->thresholds = NULL;
    if (status != BESRA_OK) besra_error_prefix(error, "%s", network->model->name);
    return status;
}

static besra_status run_with_tail(const besra_network *network, const besra_tensor *inputs,
                                  const besra_tensor *outputs, int *not_finite,
                                  besra_error *error) {
    const besra_tail *tail = network->instance.tail;
    for (int i = 0; i < tail->output_count; i++)
        BESRA_REQUIRE(error,
                      outputs[i].memory == BESRA_MEMORY_HOST || network->compiler->runner->is_host,
                      "outputs[%d] is on the device; expected host memory, since the last nodes of "
                      "%s run there",
                      i, network->model->name);
    BESRA_TRY(besra_network_run_tail(network, NULL, inputs, NULL, not_finite, error));
    for (int i = 0; i < tail->output_count; i++)
        if (!tail->is_variable[i])
            memcpy(outputs[i].data, tail->outputs[i].value->constant, outputs[i].size);
    return BESRA_OK;
}

besra_status besra_network_run(const besra_network *network, const besra_tensor *inputs,
                               const besra_tensor *outputs, besra_error *error) {
    const besra_instance *instance = &network->instance;
    const besra_backend *backend = network->compiler->runner->backend;
    int not_finite;
    if (instance->tail)
        BESRA_TRY(run_with_tail(network, inputs, outputs, &not_finite, error));
    else
        BESRA_TRY(backend->run(network->program, NULL, inputs, outputs, &not_finite, error));
    if (not_finite < 0) return BESRA_OK;
    char where[256];
    snprintf(where, sizeof where, "in its %s `%s`", instance->tail ? "tensor" : "output",
             instance->graph.outputs[not_finite].name);
    return besra_network_not_finite(network, where, error);
}

besra_status besra_network_not_finite(const besra_network *network, const char *where,
                                      besra_error *error) {
    const besra_target *target = &network->compiler->target;
    const char *advice = target->type == BESRA_F16 || target->half_type == BESRA_F16
                             ? "its values may be too large for fp16, so try `precision=fp32`"
                             : "check the input, and that the weights belong to this model";
    return BESRA_FAIL(error, BESRA_ERR_NUMERIC, "%s gave an infinity or a NaN %s; %s",
                      network->model->name, where, advice);
}
