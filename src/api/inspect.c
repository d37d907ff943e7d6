/* What an engine tells about itself. */
#include "api/engine.h"

static uint64_t flops_of(const besra_node *node) {
    return node->op->flops ? node->op->flops(node) : 0;
}

void besra_engine_get_info(const besra_engine *engine, besra_engine_info *info, size_t size) {
    besra_engine_info ours = {0};
    if (engine) {
        const besra_runner *runner = engine->runner;
        ours = (besra_engine_info){
            .device = runner->device,
            .device_name = runner->device_name,
            .kernels = runner->kernels,
            .fallback = engine->fallback,
            .weight_bytes = runner->weight_bytes,
            .arena_bytes = engine->plan.arena_size,
            .live_bytes = engine->plan.live_size,
            .batch = (uint32_t)engine->binding.batch,
            .width = (uint32_t)engine->binding.width,
            .height = (uint32_t)engine->binding.height,
            .precision = engine->precision,
            .threads = (uint32_t)runner->threads,
            .in_flight = (uint32_t)engine->network.in_flight,
            .input_count = (uint32_t)engine->graph.input_count,
            .output_count = (uint32_t)engine->graph.output_count,
            .layer_count = (uint32_t)engine->plan.step_count,
            .can_detect = !engine->cannot_detect,
        };
        for (int i = 0; i < engine->plan.step_count; i++)
            ours.flops += flops_of(engine->plan.steps[i]);
    }
    besra_sized_write(info, size, &ours, sizeof ours);
}

besra_status besra_engine_get_layer(const besra_engine *engine, size_t index,
                                    besra_layer_info *info, size_t size, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    BESRA_REQUIRE_POINTER(error, info);
    BESRA_REQUIRE(error, index < (size_t)engine->plan.step_count,
                  "layer index is %zu; expected less than %d", index, engine->plan.step_count);
    const besra_node *node = engine->plan.steps[index];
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
    memcpy(ours.dims, out->shape.dims, sizeof ours.dims);
    besra_sized_write(info, size, &ours, sizeof ours);
    return BESRA_OK;
}

besra_status besra_engine_profile(besra_engine *engine, const besra_frame *frames, size_t count,
                                  double *times, size_t time_count, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    BESRA_REQUIRE_POINTER(error, times);
    BESRA_REQUIRE(error, time_count == (size_t)engine->plan.step_count + 2,
                  "time_count is %zu; expected %d, the layer count plus 2", time_count,
                  engine->plan.step_count + 2);
    BESRA_TRY(besra_engine_require_idle(engine, error));
    besra_batch batch;
    BESRA_TRY(besra_engine_take_frames(engine, frames, count, &batch, error));
    return engine->runner->backend->profile(engine->runner, batch, times, error);
}
