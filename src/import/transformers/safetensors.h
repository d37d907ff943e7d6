/* A safetensors file: the length of a JSON header, the header, and the tensors that it lists. */
#ifndef BESRA_IMPORT_TRANSFORMERS_SAFETENSORS_H
#define BESRA_IMPORT_TRANSFORMERS_SAFETENSORS_H

#include "base/json.h"
#include "graph/build.h"

typedef struct {
    const char *name;
    besra_shape shape;
    const float *data; /* In the file itself, if it is FP32 there. */
} besra_stored_tensor;

/* Its real tensors, sorted by name. Those of whole numbers are counters from training. */
typedef struct {
    besra_stored_tensor *tensors;
    int count;
    uint64_t parameter_count;
} besra_safetensors;

bool besra_safetensors_recognises(besra_bytes file);
/* The file must outlive the result. */
besra_status besra_safetensors_read(besra_region *region, besra_bytes file, besra_safetensors *out,
                                    besra_error *error);

#endif
