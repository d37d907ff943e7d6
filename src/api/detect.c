/* Detecting: its options, and batches in flight. */
#include "base/sized.h"
#include "engine/engine.h"
#include "engine/frames.h"
#include "engine/inspect.h"
#include "model/task.h"

void besra_detect_options_init(besra_detect_options *options, size_t size) {
    besra_sized_init(options, size, &besra_default_detect_options, sizeof *options);
}

static besra_status check_threshold(const char *name, float value, besra_error *error) {
    BESRA_REQUIRE(error, value == -1 || (value >= 0 && value <= 1),
                  "%s is %g; expected 0 to 1, or -1 for the model's", name, value);
    return BESRA_OK;
}

static besra_status check_options(const besra_model *model, const besra_detect_options *options,
                                  besra_error *error) {
    if (model->head.from_tail && (options->agnostic || options->skip_nms))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s has its NMS inside, which fixes whether classes suppress each other, "
                          "and gives no candidates; export it without NMS to change those",
                          model->name);
    BESRA_REQUIRE(error,
                  !model->head.map_task ||
                      !(options->agnostic || options->skip_nms || options->class_count),
                  "%s has the task %s, which gives no detections; `classes`, `agnostic` and "
                  "`skip_nms` apply only to those",
                  model->name, besra_name_of_task(model->head.map_task));
    BESRA_TRY(check_threshold("score_threshold", options->score_threshold, error));
    BESRA_TRY(check_threshold("iou_threshold", options->iou_threshold, error));
    BESRA_REQUIRE(error, !options->classes == !options->class_count,
                  "class_count is %zu; expected the length of classes, or 0 with NULL for all",
                  options->class_count);
    int32_t last = model->head.class_count ? model->head.class_count - 1 : INT32_MAX;
    for (size_t i = 0; i < options->class_count; i++)
        BESRA_REQUIRE(error, options->classes[i] >= 0 && options->classes[i] <= last,
                      "classes has the id %d; expected 0 to %d", options->classes[i], last);
    return BESRA_OK;
}

besra_status besra_engine_set_detect_options(besra_engine *engine,
                                             const besra_detect_options *options,
                                             besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    const besra_network *network = besra_engine_network(engine);
    BESRA_TRY(besra_network_require_detection(network, error));
    besra_detect_options checked = besra_default_detect_options;
    if (options) BESRA_TRY(besra_sized_read(&checked, sizeof checked, options, "options", error));
    BESRA_TRY(check_options(network->model, &checked, error));
    return besra_engine_configure(engine, &checked, error);
}

besra_status besra_engine_input_size(const besra_engine *engine, const besra_frame *frame,
                                     uint32_t *width, uint32_t *height, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    BESRA_REQUIRE_POINTER(error, width);
    BESRA_REQUIRE_POINTER(error, height);
    besra_frame checked;
    BESRA_TRY(besra_frame_read(frame, 0, &checked, error));
    besra_input_size size = besra_shapes_size_for(besra_engine_shapes(engine), checked.region_width,
                                                  checked.region_height);
    *width = (uint32_t)size.width;
    *height = (uint32_t)size.height;
    return BESRA_OK;
}

besra_status besra_engine_submit(besra_engine *engine, const besra_frame *frames, size_t count,
                                 besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    return besra_engine_enqueue(engine, frames, count, error);
}

int besra_engine_poll(besra_engine *engine) { return engine && besra_engine_is_ready(engine); }

besra_status besra_engine_wait(besra_engine *engine, besra_results *results, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    BESRA_REQUIRE_POINTER(error, results);
    return besra_engine_dequeue(engine, results, error);
}

besra_status besra_engine_detect(besra_engine *engine, const besra_frame *frames, size_t count,
                                 besra_results *results, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    BESRA_REQUIRE_POINTER(error, results);
    besra_results_clear(results);
    return besra_engine_detect_now(engine, frames, count, results, error);
}

besra_status besra_engine_profile(besra_engine *engine, const besra_frame *frames, size_t count,
                                  double *times, size_t time_count, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    BESRA_REQUIRE_POINTER(error, times);
    int expected = besra_network_layer_count(besra_engine_network(engine)) + 2;
    BESRA_REQUIRE(error, time_count == (size_t)expected,
                  "time_count is %zu; expected %d, the layer count plus 2", time_count, expected);
    return besra_engine_time_stages(engine, frames, count, times, error);
}
