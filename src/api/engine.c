/* Creating an engine, and looking inside it. */
#include "engine/engine.h"

#include "base/sized.h"
#include "base/threads.h"
#include "compose/compose.h"
#include "engine/inspect.h"
#include "int8/fuse.h"

enum { MAX_SIDE = 1 << 20, MAX_IN_FLIGHT = 64, MAX_OUTPUTS = 1 << 16 };
_Static_assert((int)MAX_IN_FLIGHT < (int)BESRA_MOST_SHAPES, "Each slot holds on to a network.");

static const besra_engine_options default_options = {.in_flight = 1};

void besra_engine_options_init(besra_engine_options *options, size_t size) {
    besra_sized_init(options, size, &default_options, sizeof default_options);
}

static besra_status read_options(const besra_engine_options *given, besra_engine_options *options,
                                 besra_error *error) {
    *options = default_options;
    if (given) BESRA_TRY(besra_sized_read(options, sizeof *options, given, "options", error));
    BESRA_REQUIRE(error, options->batch <= BESRA_MAX_BATCH, "batch is %u; expected at most %d",
                  options->batch, BESRA_MAX_BATCH);
    BESRA_REQUIRE(error,
                  options->width <= MAX_SIDE && options->height <= MAX_SIDE &&
                      !options->width == !options->height,
                  "the input size is %ux%u; expected both sides from 1 to %d, or both 0",
                  options->width, options->height, MAX_SIDE);
    BESRA_REQUIRE(error, options->precision >= 0 && options->precision <= BESRA_PRECISION_BF16,
                  "precision is %d; expected a BESRA_PRECISION_ value", options->precision);
    BESRA_REQUIRE(
        error, !options->calibration_path || options->precision == BESRA_PRECISION_INT8,
        "a calibration is for int8, and another precision was asked for; add `precision=int8`");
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
    BESRA_REQUIRE(error, !options->tile_width == !options->tile_height,
                  "the tiles' size is %ux%u; expected both sides, or both 0", options->tile_width,
                  options->tile_height);
    BESRA_REQUIRE(
        error, !options->second_class_count || (options->second_classes && options->second_model),
        "second_class_count is %zu; expected 0, or second_classes and a second_model",
        options->second_class_count);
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

besra_status besra_engine_create(const besra_model *model, const char *device,
                                 const besra_engine_options *options, besra_engine **out,
                                 besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    BESRA_REQUIRE_POINTER(error, model);
    besra_engine_spec spec = {.model = model, .device = device};
    BESRA_TRY(read_options(options, &spec.options, error));
    if (spec.options.precision == BESRA_PRECISION_INT8) spec.fuser.fuse = besra_fuse_for_int8;
    return besra_compose_engine(&spec, out, error);
}

void besra_engine_destroy(besra_engine *engine) { besra_engine_close(engine); }

void besra_engine_get_info(const besra_engine *engine, besra_engine_info *info, size_t size) {
    besra_engine_info ours = {0};
    if (engine) {
        const besra_head *head = &besra_engine_network(engine)->model->head;
        ours = besra_network_info(besra_engine_network(engine));
        ours.score_threshold = besra_engine_detect_options(engine)->score_threshold;
        if (head->from_tail) ours.least_score_threshold = head->least_score;
    }
    besra_sized_write(info, size, &ours, sizeof ours);
}

besra_status besra_engine_get_layer(const besra_engine *engine, size_t index,
                                    besra_layer_info *info, size_t size, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    BESRA_REQUIRE_POINTER(error, info);
    const besra_network *network = besra_engine_network(engine);
    int count = besra_network_layer_count(network);
    BESRA_REQUIRE(error, index < (size_t)count, "index is %zu; expected less than %d", index,
                  count);
    besra_layer_info ours = besra_network_layer_info(network, (int)index);
    besra_sized_write(info, size, &ours, sizeof ours);
    return BESRA_OK;
}
