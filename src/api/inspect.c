/* What an engine tells about itself. */
#include "api/engine.h"
#include "graph/conv_shape.h"
#include "graph/ops.h"

static uint64_t flops_of(const besra_node *node) {
    bool multiplies = node->op == &besra_op_conv || node->op == &besra_op_matmul ||
                      node->op == &besra_op_attention;
    return multiplies ? node->op->flops(node) : 0;
}

/* An engine that detects shows only the steps which that takes. */
static int step_count(const besra_engine *engine) {
    return engine->cannot_detect ? engine->plan.node_count : engine->plan.detect_node_count;
}

void besra_engine_get_info(const besra_engine *engine, besra_engine_info *info, size_t size) {
    besra_engine_info ours = {0};
    if (engine) {
        const besra_runner *runner = engine->runner;
        int outputs;
        besra_engine_outputs(engine, &outputs);
        ours = (besra_engine_info){
            .device = runner->device,
            .device_name = runner->device_name,
            .kernels = runner->kernels,
            .fallback = engine->fallback,
            .weight_bytes = runner->weight_bytes,
            .arena_bytes = engine->plan.arena_size,
            .live_bytes = engine->plan.live_size,
            .batch = (uint32_t)engine->batch,
            .width = (uint32_t)engine->width,
            .height = (uint32_t)engine->height,
            .precision = engine->precision,
            .threads = (uint32_t)runner->threads,
            .in_flight = (uint32_t)engine->network.in_flight,
            .input_count = (uint32_t)engine->instance.graph.input_count,
            .output_count = (uint32_t)outputs,
            .layer_count = (uint32_t)step_count(engine),
            .can_detect = !engine->cannot_detect,
            .host_node_count =
                engine->instance.tail ? (uint32_t)engine->instance.tail->node_count : 0,
            .timed_layer_count = (uint64_t)runner->timed_step_count,
            .detects_on_host = engine->model->head.from_tail,
        };
        for (int i = 0; i < step_count(engine); i++) {
            const besra_node *node = engine->plan.nodes[i];
            uint64_t flops = flops_of(node);
            ours.flops += flops;
            if (besra_is_int8_conv(node)) ours.int8_flops += flops;
        }
    }
    besra_sized_write(info, size, &ours, sizeof ours);
}

besra_status besra_engine_get_layer(const besra_engine *engine, size_t index,
                                    besra_layer_info *info, size_t size, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    BESRA_REQUIRE_POINTER(error, info);
    BESRA_REQUIRE(error, index < (size_t)step_count(engine),
                  "layer index is %zu; expected less than %d", index, step_count(engine));
    const besra_node *node = engine->plan.nodes[index];
    const besra_value *out = node->output;
    int64_t elements = besra_shape_count(&out->shape);
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]) elements += besra_shape_count(&node->inputs[i]->shape);
    besra_layer_info ours = {
        .name = out->name,
        .op = engine->descriptions[index],
        .kernel = engine->runner->backend->kernel_name(engine->runner, (int)index),
        .flops = flops_of(node),
        .bytes = (uint64_t)elements * besra_type_size(out->type),
        .rank = (uint32_t)out->shape.rank,
        .type = out->type,
    };
    const besra_target *target = &engine->target;
    if (target->bytes_per_ms > 0)
        ours.floor_ms =
            fmax((double)ours.bytes / target->bytes_per_ms,
                 (double)ours.flops / target->flops_per_ms / (besra_is_int8_conv(node) ? 2 : 1));
    memcpy(ours.dims, out->shape.dims, sizeof ours.dims);
    besra_sized_write(info, size, &ours, sizeof ours);
    return BESRA_OK;
}

besra_status besra_engine_profile(besra_engine *engine, const besra_frame *frames, size_t count,
                                  double *times, size_t time_count, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    BESRA_REQUIRE_POINTER(error, times);
    BESRA_REQUIRE(error, time_count == (size_t)step_count(engine) + 2,
                  "time_count is %zu; expected %d, the layer count plus 2", time_count,
                  step_count(engine) + 2);
    BESRA_TRY(besra_engine_require_idle(engine, error));
    besra_batch batch;
    BESRA_TRY(besra_engine_take_frames(engine, frames, count, &batch, error));
    if (engine->model->head.from_tail)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s has its NMS inside, which cannot be profiled; export it without",
                          engine->model->name);
    return engine->runner->backend->profile(engine->runner, batch, times, error);
}
