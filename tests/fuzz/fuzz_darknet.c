/* libFuzzer's target for the Darknet readers. An input is a cfg, then optionally a zero byte and
 * the weights. Small models are also compiled and run. */
#include <string.h>

#include <besra/besra.h>

enum { MOST_PARAMETERS = 20000, MOST_SIDE = 48, MOST_CHANNELS = 16, MOST_FLOPS = 20000000 };

static void run_model(const besra_model *model) {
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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* Weights of just the right length, which mutation would seldom keep. */
    static uint32_t fitting[5 + MOST_PARAMETERS] = {0, 2};
    const uint8_t *split = size ? memchr(data, 0, size) : NULL;
    size_t cfg_size = split ? (size_t)(split - data) : size;
    besra_model_options options = {.struct_size = sizeof options,
                                   .weights = split ? split + 1 : data,
                                   .weights_size = split ? size - cfg_size - 1 : 0};
    besra_model *model;
    besra_error error = {""};
    if (besra_model_load_memory(data, cfg_size, &options, &model, &error) != BESRA_OK) {
        const char *needs = strstr(error.message, " needs ");
        options.weights_size = 0;
        for (needs = needs ? needs + 7 : ""; *needs >= '0' && *needs <= '9'; needs++)
            options.weights_size = options.weights_size * 10 + (size_t)(*needs - '0');
        options.weights = fitting;
        if (!options.weights_size || options.weights_size > sizeof fitting ||
            besra_model_load_memory(data, cfg_size, &options, &model, NULL) != BESRA_OK)
            return 0;
    }
    run_model(model);
    besra_model_destroy(model);
    return 0;
}
