/* Class names, as lines or as a label map, for a head of three classes and a background. */
#include <stdlib.h>

#include "base/text.h"
#include "fuzz/small_model.h"
#include "import/names.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    besra_model model = {.name = "model",
                         .head = {.kind = "ssd", .class_count = 3, .has_background = true}};
    besra_model_options options = {.names = besra_region_copy(&model.region, data, size)};
    if (options.names && besra_model_find_names(&model, NULL, &options, NULL) == BESRA_OK)
        for (int i = 0; i < model.head.class_count; i++)
            if (model.class_names[i] && strlen(model.class_names[i]) > size) abort();
    besra_model_release(&model);
    return 0;
}
