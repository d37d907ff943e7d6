/* libFuzzer's target for TensorFlow Lite's reader, with its metadata and its zip. Small models are
 * also compiled and run. */
#include "fuzz/small_model.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const float mean[] = {1, 2, 3};
    besra_model_options options = {.struct_size = sizeof options, .mean = mean, .std = mean};
    besra_model *model;
    if (besra_model_load_memory(data, size, &options, &model, NULL) != BESRA_OK) return 0;
    run_if_small(model);
    besra_model_destroy(model);
    return 0;
}
