/* libFuzzer's target for Caffe's readers: a prototxt, a zero byte, and a caffemodel. Small models
 * are also compiled and run. */
#include <string.h>

#include "fuzz/small_model.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const float mean[] = {1, 2, 3};
    const uint8_t *end = memchr(data, 0, size);
    size_t text_size = end ? (size_t)(end - data) : size;
    besra_model_options options = {.struct_size = sizeof options,
                                   .weights = end ? end + 1 : data,
                                   .weights_size = end ? size - text_size - 1 : 0,
                                   .mean = mean,
                                   .std = mean};
    besra_model *model;
    if (besra_model_load_memory(data, text_size, &options, &model, NULL) != BESRA_OK) return 0;
    run_if_small(model);
    besra_model_destroy(model);
    return 0;
}
