/* libFuzzer's target for TensorFlow's binary and text readers. Text may be followed by a zero byte
 * and the frozen graph that holds its weights. Small models are also compiled and run. */
#include <stdlib.h>
#include <string.h>

#include "fuzz/small_model.h"
#include "import/tensorflow/label_map.h"
#include "import/tensorflow/text.h"

static void read_labels(besra_bytes file) {
    besra_region region = {0};
    char *text;
    const char **names;
    if (besra_text_decode(&region, file, "labels", &text, NULL) == BESRA_OK)
        tf_label_map_read(&region, text, &(int){0}, &names, NULL);
    besra_region_free(&region);
}

/* An engine for tensors takes another way through the importer. */
static void compile_for_tensors(const besra_model *model) {
    besra_model_info info;
    besra_model_get_info(model, &info, sizeof info);
    if (info.width > 48 || info.height > 48 || info.parameter_count > MOST_PARAMETERS) return;
    const besra_input_shape shape = {NULL, (const int64_t[]){2, 9, 11, info.channels}, 4};
    besra_engine_options options = {sizeof options, .threads = 1, .in_flight = 1,
                                    .input_shapes = &shape, .input_shape_count = 1};
    besra_engine *engine;
    if (besra_engine_create(model, "cpu", &options, &engine, NULL) == BESRA_OK)
        besra_engine_destroy(engine);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    besra_bytes file = {data, size};
    if (tf_is_label_map(file)) read_labels(file);
    besra_model_options options = {sizeof options};
    const uint8_t *end = besra_text_starts_with(file, "node") ? memchr(data, 0, size) : NULL;
    if (end) {
        options.weights = end + 1, options.weights_size = size - (size_t)(end + 1 - data);
        size = (size_t)(end - data);
    }
    besra_model *model;
    if (besra_model_load_memory(data, size, &options, &model, NULL) != BESRA_OK) return 0;
    run_if_small(model);
    compile_for_tensors(model);
    besra_model_destroy(model);
    return 0;
}
