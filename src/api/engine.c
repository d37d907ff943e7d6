/* Creating and destroying an engine. */
#include "api/engine.h"

#include <stdlib.h>

#include "api/device.h"
#include "base/threads.h"
#include "int8/calibration.h"
#include "passes/passes.h"

enum { MAX_BATCH = 16384, MAX_SIDE = 1 << 20, MAX_IN_FLIGHT = 64, MAX_OUTPUTS = 1 << 16 };

static const besra_engine_options default_options = {.in_flight = 1};

void besra_engine_options_init(besra_engine_options *options, size_t size) {
    besra_sized_init(options, size, &default_options, sizeof default_options);
}

static besra_status read_options(const besra_engine_options *given, besra_engine_options *options,
                                 besra_error *error) {
    *options = default_options;
    if (given) BESRA_TRY(besra_sized_read(options, sizeof *options, given, "options", error));
    BESRA_REQUIRE(error, options->batch <= MAX_BATCH, "batch is %u; expected at most %d",
                  options->batch, MAX_BATCH);
    BESRA_REQUIRE(error,
                  options->width <= MAX_SIDE && options->height <= MAX_SIDE &&
                      !options->width == !options->height,
                  "the input size is %ux%u; expected both sides from 1 to %d, or both 0",
                  options->width, options->height, MAX_SIDE);
    BESRA_REQUIRE(error, options->precision >= 0 && options->precision <= BESRA_PRECISION_INT8,
                  "precision is %d; expected a BESRA_PRECISION_ value", options->precision);
    BESRA_REQUIRE(
        error, !options->calibration_path || options->precision == BESRA_PRECISION_INT8,
        "a calibration is for int8, and another precision was asked for; add --precision int8");
    BESRA_REQUIRE(error, options->threads <= BESRA_MAX_THREADS,
                  "threads is %u; expected at most %d", options->threads, BESRA_MAX_THREADS);
    BESRA_REQUIRE(error, options->in_flight >= 1 && options->in_flight <= MAX_IN_FLIGHT,
                  "in_flight is %u; expected 1 to %d", options->in_flight, MAX_IN_FLIGHT);
    BESRA_REQUIRE(
        error, options->output_count <= MAX_OUTPUTS && (options->outputs || !options->output_count),
        "output_count is %u; expected that many names in outputs, at most %d",
        options->output_count, MAX_OUTPUTS);
    BESRA_REQUIRE(error,
                  options->input_shape_count <= MAX_OUTPUTS &&
                      (options->input_shapes || !options->input_shape_count),
                  "input_shape_count is %zu; expected that many input_shapes",
                  options->input_shape_count);
    for (size_t i = 0; i < options->input_shape_count; i++) {
        const besra_input_shape *shape = &options->input_shapes[i];
        bool is_valid = shape->rank <= BESRA_MAX_RANK && (shape->dims || !shape->rank);
        for (size_t axis = 0; is_valid && axis < shape->rank; axis++)
            is_valid = shape->dims[axis] >= 1 && shape->dims[axis] <= INT32_MAX;
        BESRA_REQUIRE(error, is_valid,
                      "input_shapes[%zu] is no shape; expected at most %d axes, each from 1", i,
                      BESRA_MAX_RANK);
    }
    return BESRA_OK;
}

static besra_status open_named(const char *name, int threads, besra_runner **out,
                               besra_error *error) {
    besra_device device;
    BESRA_TRY(besra_device_find(name, &device, error));
    return device.backend->open(device.index, threads, out, error);
}

static besra_status open_device(besra_engine *engine, const char *name, int threads,
                                besra_error *error) {
    if (name && strcmp(name, "auto") != 0) return open_named(name, threads, &engine->runner, error);
    besra_error why;
    besra_status status = open_named("cuda", threads, &engine->runner, &why);
    if (status == BESRA_OK) return BESRA_OK;
    if (status == BESRA_ERR_ARGUMENT) return BESRA_FAIL(error, status, "%s", why.message);
    engine->fallback = besra_region_format(&engine->instance.graph.region, "%s", why.message);
    if (!engine->fallback) return BESRA_OUT_OF_MEMORY(error);
    return open_named("cpu", threads, &engine->runner, error);
}

static besra_status choose_precision(besra_engine *engine, besra_precision asked,
                                     besra_error *error) {
    const besra_runner *runner = engine->runner;
    if (asked == BESRA_PRECISION_FP16 && !runner->has_half)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "fp16 needs a GPU, and the device is the CPU; use fp32%s%s",
                          engine->fallback ? ". No GPU was used because " : "",
                          engine->fallback ? engine->fallback : "");
    engine->precision = asked                  ? asked
                        : runner->prefers_half ? BESRA_PRECISION_FP16
                                               : BESRA_PRECISION_FP32;
    return BESRA_OK;
}

static besra_binding binding_of(const besra_engine_options *options) {
    return (besra_binding){options->batch,
                           options->width,
                           options->height,
                           options->input_shapes,
                           options->outputs,
                           (int)options->input_shape_count,
                           (int)options->output_count};
}

static besra_status instantiate(besra_engine *engine, const besra_engine_options *options,
                                besra_error *error) {
    const besra_model *model = engine->model;
    const besra_graph *graph = &engine->instance.graph;
    BESRA_TRY(besra_instance_create(model, binding_of(options), &engine->instance, error));
    const int64_t *dims =
        model->channels ? graph->inputs[0].value->shape.dims : (const int64_t[]){1, 0, 0, 0};
    engine->network.batch = (int)dims[BESRA_AXIS_N];
    engine->batch = options->batch ? options->batch : dims[BESRA_AXIS_N];
    engine->width = dims[BESRA_AXIS_W], engine->height = dims[BESRA_AXIS_H];
    BESRA_REQUIRE(error, engine->batch <= MAX_BATCH, "%s: its batch is %lld; expected at most %d",
                  model->name, (long long)engine->batch, MAX_BATCH);
    return BESRA_OK;
}

static bool has_halves(const besra_engine *engine) {
    return engine->precision != BESRA_PRECISION_FP32 && engine->runner->has_half;
}

static besra_status lower_graph(besra_engine *engine, bool is_fused, const besra_graph_edit *edit,
                                besra_error *error) {
    besra_graph *graph = &engine->instance.graph;
    if (edit && edit->weights_hash) *edit->weights_hash = besra_weights_hash(graph);
    if (!is_fused) BESRA_TRY(besra_passes_fuse(graph, error));
    if (edit) BESRA_TRY(edit->apply(edit->context, graph, error));
    BESRA_TRY(besra_passes_lower_for(graph, &engine->target, error));
    return besra_plan_for(graph, &engine->target, &engine->plan, error);
}

static besra_status describe_steps(besra_engine *engine, besra_error *error) {
    besra_region *region = &engine->instance.graph.region;
    engine->descriptions = BESRA_NEW(region, const char *, (size_t)engine->plan.node_count);
    if (!engine->descriptions) return BESRA_OUT_OF_MEMORY(error);
    for (int i = 0; i < engine->plan.node_count; i++) {
        const besra_node *node = engine->plan.nodes[i];
        char details[128] = "";
        if (node->op->describe) node->op->describe(node, details, sizeof details);
        engine->descriptions[i] = besra_region_format(region, "%s%s", node->op->name, details);
        if (!engine->descriptions[i]) return BESRA_OUT_OF_MEMORY(error);
    }
    return BESRA_OK;
}

static besra_status build(besra_engine *engine, const char *device,
                          const besra_engine_options *options, const besra_graph_edit *edit,
                          besra_error *error) {
    const besra_model *model = engine->model;
    BESRA_TRY(instantiate(engine, options, error));
    BESRA_TRY(open_device(engine, device, (int)options->threads, error));
    BESRA_TRY(choose_precision(engine, options->precision, error));
    engine->target =
        engine->runner->backend->target(engine->runner, has_halves(engine) ? BESRA_F16 : BESRA_F32);
    if (options->calibration_path &&
        !(engine->calibration_path =
              besra_region_format(&engine->instance.graph.region, "%s", options->calibration_path)))
        return BESRA_OUT_OF_MEMORY(error);
    bool is_fused = engine->precision == BESRA_PRECISION_INT8 && !edit;
    if (is_fused) BESRA_TRY(besra_engine_fuse_for_int8(engine, binding_of(options), error));
    besra_status status = lower_graph(engine, is_fused, edit, error);
    if (status != BESRA_OK) {
        besra_error_prefix(error, "%s", model->name);
        return status;
    }
    BESRA_TRY(describe_steps(engine, error));
    int outputs;
    besra_engine_outputs(engine, &outputs);
    engine->tensors = BESRA_NEW(&engine->instance.graph.region, besra_tensor,
                                (size_t)(engine->instance.graph.input_count + outputs));
    engine->finished = BESRA_NEW(&engine->instance.graph.region, besra_results, options->in_flight);
    if (!engine->tensors || !engine->finished) return BESRA_OUT_OF_MEMORY(error);
    engine->follows_pictures = model->preprocess.short_side && !options->width &&
                               !options->input_shape_count && !engine->model->head.from_tail;
    if (options->tuning_folder &&
        !(engine->network.tuning_folder =
              besra_region_format(&engine->instance.graph.region, "%s", options->tuning_folder)))
        return BESRA_OUT_OF_MEMORY(error);
    engine->network.plan = &engine->plan;
    engine->network.threads = (int)options->threads;
    engine->network.in_flight = (int)options->in_flight;
    if (engine->instance.tail) BESRA_TRY(besra_engine_prepare_tail(engine, error));
    BESRA_TRY(besra_engine_prepare_detection(engine, options->output_count > 0, error));
    BESRA_TRY(engine->runner->backend->compile(engine->runner, &engine->network, error));
    return engine->cannot_detect ? BESRA_OK : besra_engine_set_detect_options(engine, NULL, error);
}

besra_status besra_engine_create(const besra_model *model, const char *device,
                                 const besra_engine_options *options, besra_engine **out,
                                 besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    BESRA_REQUIRE_POINTER(error, model);
    return besra_engine_create_edited(model, device, options, NULL, out, error);
}

besra_status besra_engine_create_edited(const besra_model *model, const char *device,
                                        const besra_engine_options *options,
                                        const besra_graph_edit *edit, besra_engine **out,
                                        besra_error *error) {
    besra_engine_options checked;
    BESRA_TRY(read_options(options, &checked, error));
    besra_engine *engine = calloc(1, sizeof *engine);
    if (!engine) return BESRA_OUT_OF_MEMORY(error);
    engine->model = model;
    besra_status status = build(engine, device, &checked, edit, error);
    if (status == BESRA_OK)
        *out = engine;
    else
        besra_engine_destroy(engine);
    return status;
}

void besra_engine_destroy(besra_engine *engine) {
    if (!engine) return;
    for (int i = 0; i < BESRA_MOST_OTHER_SIZES; i++) besra_engine_destroy(engine->other_sizes[i]);
    if (engine->runner) engine->runner->backend->close(engine->runner);
    for (int i = 0; engine->finished && i < engine->network.in_flight; i++)
        besra_results_release(&engine->finished[i]);
    besra_region_free(&engine->options_memory);
    besra_instance_release(&engine->instance);
    free(engine);
}

besra_status besra_engine_require_idle(const besra_engine *engine, besra_error *error) {
    BESRA_REQUIRE(error, engine->pending == 0,
                  "%d batches are in flight; call besra_engine_wait for them first",
                  engine->pending);
    return BESRA_OK;
}

besra_status besra_engine_not_finite(const besra_engine *engine, const char *where,
                                     besra_error *error) {
    return BESRA_FAIL(
        error, BESRA_ERR_NUMERIC, "%s gave an infinity or a NaN %s; %s", engine->model->name, where,
        has_halves(engine) ? "its values may be too large for fp16, so try --precision fp32"
                           : "check the input, and that the weights belong to this model");
}
