#include "fuzz/small_model.h"

enum { MOST_SIDE = 48, MOST_CHANNELS = 16, MOST_FLOPS = 20000000 };

void run_if_small(const besra_model *model) {
    besra_model_info info;
    besra_model_get_info(model, &info, sizeof info);
    if (info.width > MOST_SIDE || info.height > MOST_SIDE || info.channels > MOST_CHANNELS ||
        info.parameter_count > MOST_PARAMETERS)
        return;
    besra_engine_options options = {
        .struct_size = sizeof options, .batch = 1, .in_flight = 1, .threads = 1};
    besra_engine *engine;
    if (besra_engine_create(model, "cpu", &options, &engine, NULL) != BESRA_OK) return;
    besra_engine_info size;
    besra_engine_get_info(engine, &size, sizeof size);
    besra_results *results;
    if (size.flops <= MOST_FLOPS && size.arena_bytes < 1 << 20 &&
        besra_results_create(&results, NULL) == BESRA_OK) {
        static const uint8_t pixels[5 * 3] = {0, 255, 90, 7, 200, 31, 128};
        besra_frame frame = {sizeof frame, BESRA_PIXELS_GREY, 5, 3, pixels, sizeof pixels};
        besra_engine_detect(engine, &frame, 1, results, NULL);
        besra_results_destroy(results);
    }
    besra_engine_destroy(engine);
}
