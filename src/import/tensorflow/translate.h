/* From TensorFlow's nodes to the graph's ops, on demand: only what a wanted tensor needs is
 * translated, so the loops around the network are never entered.
 *
 * Values have TensorFlow's shapes. A feature map is the transpose of an NCHW value; ops look under
 * that transpose and work on the map, so none is left between layers. */
#ifndef BESRA_IMPORT_TENSORFLOW_TRANSLATE_H
#define BESRA_IMPORT_TENSORFLOW_TRANSLATE_H

#include "heads/trace.h"
#include "import/tensorflow/file.h"

typedef struct {
    besra_value **values; /* One for each port. NULL on the branch of a Switch that is not taken. */
    int count, next_input;
    bool is_open, is_done;
    /* Between SpaceToBatchND and BatchToSpaceND, where the map is kept whole; otherwise 0. */
    int32_t dilation[2];
} tf_slot;

typedef struct tf_operator tf_operator;

typedef struct {
    besra_builder *b;
    const tf_graph *graph;
    tf_slot *slots;
    tf_node **order, **stack; /* The nodes that are done, in their order; and room to search. */
    int order_count;
    bool skips_weights;    /* Only shapes matter. */
    bool skipped_rounding; /* Of an activation, which TensorFlow would have quantised. */

    const tf_node *node; /* The one being translated or read. */
    const tf_operator *op;
    uint64_t attributes_read;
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

tf_translator tf_translator_for(besra_builder *b, const tf_graph *graph);
/* Translates all that the tensor needs. */
besra_value *tf_value(tf_translator *t, tf_ref ref);
/* Gives a tensor this value, and forgets all that was made from its last one. */
void tf_substitute(tf_translator *t, tf_ref ref, besra_value *value);
/* Puts the node in front of the error's message. */
void tf_blame(const tf_translator *t, besra_error *error);

/* Between these two, the functions below concern this node. An attribute that none of them was
 * asked for fails the import. */
void tf_begin(tf_translator *t, const tf_node *node);
void tf_end(tf_translator *t);

besra_value *tf_input(tf_translator *t, int input);
besra_value *tf_real_input(tf_translator *t, int input);
besra_value *tf_constant_input(tf_translator *t, int input);
/* Makes room for the node's outputs. */
besra_value **tf_outputs(tf_translator *t, int64_t count);
void tf_give(tf_translator *t, besra_value *value);

const tf_attribute *tf_attribute_of(tf_translator *t, const char *name); /* Or NULL. */
double tf_real(tf_translator *t, const char *name, double fallback);
int32_t tf_whole(tf_translator *t, const char *name, int32_t fallback);
/* Its place among `choices`, which are separated by |. The first is the default. */
int tf_choice(tf_translator *t, const char *name, const char *choices);

typedef struct {
    const int64_t *at;
    int64_t count;
} tf_list;
/* A constant input of whole numbers within 32 bits. `count` is how many it must have, or -1. */
tf_list tf_list_input(tf_translator *t, int input, int64_t count);
float tf_number_in(besra_builder *b, const besra_value *value);
int tf_axis(tf_translator *t, int64_t axis, int rank);

/* The NCHW value that this is the transpose of, or NULL. */
besra_value *tf_map_under(const besra_value *x);
besra_value *tf_to_map(tf_translator *t, besra_value *x);
besra_value *tf_from_map(tf_translator *t, besra_value *map);

void tf_turn_weights(besra_builder *b, const float *from, float *to, const int64_t *turned_dims);
void tf_turn_stored_weights(tf_translator *t);
tf_tensor *tf_constant_behind(besra_builder *b, tf_ref ref); /* Or NULL. */

/* Shared by the operators. */
besra_value *tf_combine(tf_translator *t, int32_t kind, besra_value *x, besra_value *y);
besra_value *tf_activate(tf_translator *t, besra_value *x, besra_activation f);
besra_value *tf_repeat(tf_translator *t, besra_value *x, int axis, int64_t times);
besra_value *tf_unit_length(tf_translator *t, besra_value *x, int axis);
/* If `x` only repeats the cells of a map, the same made by one upsample; otherwise `x`. */
besra_value *tf_as_upsampling(tf_translator *t, besra_value *x);

#endif
