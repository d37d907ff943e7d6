/* libFuzzer's target for the Darknet readers. An input is a cfg, then optionally a zero byte and
 * the weights. Small models are also compiled and run. */
#include <string.h>

#include "fuzz/small_model.h"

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
    run_if_small(model);
    besra_model_destroy(model);
    return 0;
}
