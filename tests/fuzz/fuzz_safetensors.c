/* A safetensors file. Every tensor that is accepted must lie in memory that can be read. */
#include "fuzz/small_model.h"
#include "import/transformers/safetensors.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    besra_bytes file = {data, size};
    besra_region region = {0};
    besra_safetensors weights;
    if (besra_safetensors_recognises(file) &&
        besra_safetensors_read(&region, file, &weights, NULL) == BESRA_OK) {
        for (int i = 0; i < weights.count; i++) {
            const volatile float *values = weights.tensors[i].data;
            int64_t count = besra_shape_count(&weights.tensors[i].shape);
            if (count) (void)values[count - 1];
        }
    }
    besra_region_free(&region);
    return 0;
}
