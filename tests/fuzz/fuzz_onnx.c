/* libFuzzer's target for the ONNX reader. Small models are also compiled and run. */
#include "fuzz/small_model.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    besra_model *model;
    if (besra_model_load_memory(data, size, NULL, &model, NULL) != BESRA_OK) return 0;
    run_if_small(model);
    besra_model_destroy(model);
    return 0;
}
