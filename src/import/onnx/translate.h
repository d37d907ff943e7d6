/* From ONNX nodes to the graph's ops. A node that needs the numbers of a computed tensor, as
 * NonZero does, is deferred with all that depends on it. Those nodes are the tail: they are
 * translated again for each run, when their inputs are constants, so that folding computes them. */
#ifndef BESRA_IMPORT_ONNX_TRANSLATE_H
#define BESRA_IMPORT_ONNX_TRANSLATE_H

#include "base/text.h"
#include "graph/recipes.h"
#include "import/onnx/file.h"
#include "model/model.h"

typedef struct {
    besra_value *value;
    bool is_deferred, is_variable; /* A variable tensor's shape depends on data. */
    bool is_boundary;              /* The tail reads it. */
    /* For a quantised tensor: the reals that it was made from, and how. */
    besra_value *real, *scale, *zero;
} onnx_slot;

typedef struct onnx_operator onnx_operator;

typedef struct onnx_translator {
    besra_builder *b;
    const onnx_file *file;
    onnx_slot *slots;
    const onnx_node **tail;
    int tail_count;
    besra_hints *hints;                      /* NULL while the tail runs. */
    const besra_tail_thresholds *thresholds; /* For its NMS, or NULL for the file's own. */
    /* While the tail is sketched: what takes the nodes that would have been deferred. */
    bool (*sketch_choice)(struct onnx_translator *t);
    besra_sketch *sketch;

    const onnx_node *node; /* The one being translated. */
    const onnx_operator *op;
    besra_attributes attrs;
    besra_value **operands; /* If not NULL, those that are not NULL stand in for its inputs. */
} onnx_translator;

#define ONNX_INPUT(index) (1u << (index))
#define ONNX_INPUTS(first, last) ((2u << (last)) - (1u << (first)))

struct onnx_operator {
    const char *name;
    void (*translate)(onnx_translator *t);
    int variant;
    /* A bit for each input whose numbers decide the output's shape, and for each other input that
     * must be a constant. */
    unsigned shape_inputs, constant_inputs;
    const char *limits; /* For the manual. */
    bool is_plugin;     /* It is taken in any domain. */
    void (*before_deferring)(onnx_translator *t);
    bool (*runs_on_device)(onnx_translator *t); /* In spite of constant_inputs. May be NULL. */
};

void onnx_translate(onnx_translator *t, const onnx_node *node);
/* Fails for a tensor that nothing has given. NULL for one that is deferred. */
besra_value *onnx_value(onnx_translator *t, int32_t tensor);
/* Puts the node in front of the error's message. */
void onnx_blame(const onnx_translator *t, besra_error *error);

besra_value *onnx_optional(onnx_translator *t, int input); /* NULL if it is left out. */
besra_value *onnx_input(onnx_translator *t, int input);
besra_value *onnx_real_input(onnx_translator *t, int input, int least_rank);
bool onnx_wants(const onnx_translator *t, int output);
void onnx_give(onnx_translator *t, int output, besra_value *value);

/* From a constant input if the node has it, or else from the attribute. Either may be -1 or NULL.
 * With neither, `at` is NULL. */
besra_ints onnx_ints(onnx_translator *t, int input, const char *attribute);
/* A constant input of one element. */
double onnx_number(onnx_translator *t, int input, double fallback);

/* A list of one number for each entry of an axis, shaped to be broadcast over `x`. */
besra_value *onnx_along(onnx_translator *t, besra_value *terms, const besra_value *x, int axis);

#endif
