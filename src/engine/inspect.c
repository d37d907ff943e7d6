#include "engine/inspect.h"

#include "graph/conv_shape.h"
#include "graph/ops.h"

enum { INT8_SPEEDUP = 2 }; /* Of tensor cores, over FP16. */

static uint64_t flops_of(const besra_node *node) {
    bool multiplies = node->op == &besra_op_conv || node->op == &besra_op_matmul ||
                      node->op == &besra_op_attention;
    return multiplies ? node->op->flops(node) : 0;
}

int besra_network_layer_count(const besra_network *network) {
    return network->cannot_detect ? network->plan.node_count : network->plan.detect_node_count;
}

besra_engine_info besra_network_info(const besra_network *network) {
    const besra_compiler *compiler = network->compiler;
    const besra_runner *runner = compiler->runner;
    const besra_tail *tail = network->instance.tail;
    besra_engine_info info = {
        .device = runner->device,
        .device_name = runner->device_name,
        .kernels = network->program->kernels,
        .fallback = compiler->fallback,
        .weight_bytes = network->program->weight_bytes,
        .arena_bytes = network->plan.arena_size,
        .live_bytes = network->plan.live_size,
        .batch = (uint32_t)network->batch,
        .width = (uint32_t)network->width,
        .height = (uint32_t)network->height,
        .precision = compiler->precision,
        .threads = (uint32_t)runner->threads,
        .in_flight = (uint32_t)runner->slot_count,
        .input_count = (uint32_t)besra_network_inputs(network).count,
        .output_count = (uint32_t)besra_network_outputs(network).count,
        .layer_count = (uint32_t)besra_network_layer_count(network),
        .can_detect = !network->cannot_detect,
        .host_node_count = tail ? (uint32_t)tail->node_count : 0,
        .takes_previous_frame = network->model->head.takes_previous_frame,
        .follows_frames = compiler->follows_pictures,
        .timed_layer_count = (uint64_t)network->program->timed_step_count,
        .detects_on_host = !network->cannot_detect && network->model->head.from_tail,
    };
    for (uint32_t i = 0; i < info.layer_count; i++) {
        const besra_node *node = network->plan.nodes[i];
        info.flops += flops_of(node);
        if (besra_is_int8_conv(node)) info.int8_flops += flops_of(node);
    }
    return info;
}

besra_layer_info besra_network_layer_info(const besra_network *network, int index) {
    const besra_node *node = network->plan.nodes[index];
    const besra_runner *runner = network->compiler->runner;
    const besra_value *out = node->output;
    int64_t elements = besra_shape_count(&out->shape);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]) elements += besra_shape_count(&node->inputs[i]->shape);
    besra_layer_info info = {
        .name = out->name,
        .op = network->descriptions[index],
        .kernel = runner->backend->kernel_name(network->program, index),
        .flops = flops_of(node),
        .bytes = (uint64_t)elements * besra_type_size(out->type),
        .rank = (uint32_t)out->shape.rank,
        .type = out->type,
    };
    memcpy(info.dims, out->shape.dims, sizeof info.dims);
    /* A layer that stays in FP32 has that type's rate, whatever the network's is. */
    besra_target target = network->compiler->target;
    if (out->type == BESRA_F32 && !besra_is_int8_conv(node))
        target = runner->backend->target(runner, BESRA_F32);
    if (target.bytes_per_ms == 0) return info;
    double flops_per_ms = target.flops_per_ms * (besra_is_int8_conv(node) ? INT8_SPEEDUP : 1);
    info.floor_ms =
        fmax((double)info.bytes / target.bytes_per_ms, (double)info.flops / flops_per_ms);
    return info;
}

besra_tensor_info besra_port_info(besra_port_list list, int index) {
    const besra_port *port = &list.ports[index];
    besra_view view = besra_port_view(port, NULL);
    besra_tensor_info info = {.name = port->name,
                              .type = port->type,
                              .rank = (uint32_t)port->value->shape.rank,
                              .size = besra_port_size(port),
                              .is_variable = list.is_variable && list.is_variable[index]};
    memcpy(info.dims, view.shape.dims, sizeof info.dims);
    if (info.is_variable) info.data = view.data;
    return info;
}
