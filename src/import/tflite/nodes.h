/* Rewriting one operator, or one input, as TensorFlow's nodes. */
#ifndef BESRA_IMPORT_TFLITE_NODES_H
#define BESRA_IMPORT_TFLITE_NODES_H

#include "import/tflite/operators.h"

typedef struct {
    const lite_operator *type;
    flat_table table;
    lite_tensors inputs, outputs; /* An input that is left out is NULL. */
} lite_call;

static inline bool lite_is_layer(const lite_call *call) {
    return call->type->role == LITE_CONV || call->type->role == LITE_LAYER;
}

void lite_add_input(besra_builder *b, lite_file *file, lite_tensor *input);
void lite_add_call(besra_builder *b, lite_file *file, const lite_call *call);
/* Fails if nothing has given the tensor yet. */
tf_ref lite_ref_of(besra_builder *b, lite_file *file, lite_tensor *tensor, lite_order order);

#endif
