/* What the translation of one node sees. Values have TensorFlow's shapes. */
#ifndef BESRA_IMPORT_TENSORFLOW_NODE_H
#define BESRA_IMPORT_TENSORFLOW_NODE_H

#include "graph/trace.h"
#include "import/nhwc.h"
#include "import/tensorflow/file.h"
#include "model/tail.h"

typedef struct {
    besra_value **values; /* One for each port. NULL on the branch of a Switch that is not taken. */
    int count, next_input;
    bool is_open, is_done;
    /* Between SpaceToBatchND and BatchToSpaceND, where the map is kept whole; otherwise 0. */
    int32_t dilation[2];
} tf_slot;

typedef struct {
    besra_builder *b;
    const tf_graph *graph;
    tf_slot *slots;
    tf_node **order, **stack; /* The nodes that are done, in their order; and room to search. */
    int order_count;
    bool skips_weights;    /* Only shapes matter. */
    bool skipped_rounding; /* Of an activation, which TensorFlow would have quantised. */
    besra_sketch *sketch;  /* Not NULL: a top-k keeps fixed rows, and is noted here. */

    const tf_node *node; /* The one being translated or read. */
    const tf_operator *op;
    besra_attributes attrs;
} tf_translator;

struct tf_operator {
    const char *name;
    void (*translate)(tf_translator *t);
    int variant;
    bool takes_dilated; /* It may stand between SpaceToBatchND and BatchToSpaceND. */
};

/* Lists that each end with a NULL name. */
extern const tf_operator tf_math_operators[], tf_shape_operators[], tf_window_operators[],
    tf_quantised_operators[], tf_opencv_operators[];

/* What a loop over the batch is rewritten to: one image's part of a batch, and the reverse. */
#define TF_OP_ONLY_IMAGE "_OnlyImage"
#define TF_OP_BATCH_OF_ONE "_BatchOfOne"

/* Between these two, the functions below concern this node. An attribute that none of them was
 * asked for fails the import. */
void tf_begin(tf_translator *t, const tf_node *node);
void tf_end(tf_translator *t);

besra_value *tf_computed(const tf_translator *t, tf_ref ref);
besra_value *tf_input(tf_translator *t, int input);
besra_value *tf_real_input(tf_translator *t, int input);
besra_value *tf_constant_input(tf_translator *t, int input);
besra_value *tf_optional_constant(tf_translator *t, int input); /* Of reals; or NULL. */
/* Makes room for the node's outputs. */
besra_value **tf_outputs(tf_translator *t, int64_t count);
void tf_give(tf_translator *t, besra_value *value);

/* A constant input of integers within 32 bits. `count` is how many it must have, or -1. */
besra_ints tf_ints_input(tf_translator *t, int input, int64_t count);

void tf_pack(tf_translator *t); /* The op Pack. */
void tf_floor_divide(tf_translator *t);
void tf_transpose_weights(besra_builder *b, const float *from, float *to, const int64_t *oihw);
void tf_transpose_stored_weights(tf_translator *t);
tf_tensor *tf_constant_behind(besra_builder *b, tf_ref ref); /* Or NULL. */

#endif
