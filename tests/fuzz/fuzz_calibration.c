/* The text of a calibration file. Whatever is accepted has scales that the kernels can use. */
#include <stdlib.h>

#include "base/text.h"
#include "int8/calibration.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    besra_calibration calibration = {.path = "text"};
    besra_bytes bytes = {.data = data, .size = size};
    besra_error error;
    char *text;
    if (besra_text_decode(&calibration.region, bytes, "text", &text, &error) == BESRA_OK &&
        besra_calibration_parse(text, &calibration, &error) == BESRA_OK) {
        for (int i = 0; i < calibration.layer_count; i++) {
            const besra_int8_layer *layer = &calibration.layers[i];
            for (int scheme = 0; scheme < BESRA_SCHEME_COUNT; scheme++) {
                besra_quantisation q = layer->input[scheme];
                bool is_usable = q.scale > 0 && isnormal(q.scale) && isnormal(1 / q.scale);
                if (!layer->name || !is_usable || q.zero_point != (int8_t)q.zero_point) abort();
            }
        }
    }
    besra_region_free(&calibration.region);
    return 0;
}
