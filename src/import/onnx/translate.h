/* From ONNX nodes to the graph's ops. A node that needs the numbers of a computed tensor, as
 * NonZero does, is put off with all that depends on it. Those nodes are the tail: they are
 * translated again for each run, when their inputs are constants, so that folding computes them. */
#ifndef BESRA_IMPORT_ONNX_TRANSLATE_H
#define BESRA_IMPORT_ONNX_TRANSLATE_H

#include "base/text.h"
#include "heads/evidence.h"
#include "import/onnx/file.h"

typedef struct {
    besra_value *value;
    bool is_put_off, is_variable; /* A variable tensor's shape depends on data. */
    bool is_boundary;             /* The tail reads it. */
    /* For a quantised tensor: the reals that it was made from, and how. */
    besra_value *real, *scale, *zero;
} onnx_slot;

typedef struct onnx_operator onnx_operator;

typedef struct {
    besra_builder *b;
    const onnx_file *file;
    onnx_slot *slots;
    const onnx_node **tail;
    int tail_count;
    besra_evidence *evidence; /* NULL while the tail runs. */

    const onnx_node *node; /* The one being translated. */
    const onnx_operator *op;
    uint64_t attributes_read;
} onnx_translator;

struct onnx_operator {
    const char *name;
    void (*translate)(onnx_translator *t);
    int variant;
    /* A bit for each input whose numbers decide the output's shape, and for each other input that
     * must be a constant. */
    unsigned shape_inputs, constant_inputs;
    const char *limits; /* For the manual. */
    bool is_plugin;     /* It is taken in any domain. */
    void (*before_put_off)(onnx_translator *t);
    bool (*runs_on_device)(onnx_translator *t); /* In spite of constant_inputs. May be NULL. */
};

/* Lists that each end with a NULL name. */
extern const onnx_operator onnx_math_operators[], onnx_shape_operators[], onnx_index_operators[],
    onnx_window_operators[], onnx_norm_operators[], onnx_resize_operators[],
    onnx_einsum_operators[], onnx_quantised_operators[], onnx_host_operators[],
    onnx_plugin_operators[];
const onnx_operator *onnx_operator_at(size_t index); /* NULL past the last. */

void onnx_translate(onnx_translator *t, const onnx_node *node);
/* Fails for a tensor that nothing has given. NULL for one that is put off. */
besra_value *onnx_value(onnx_translator *t, int32_t tensor);
/* Puts the node in front of the error's message. */
void onnx_blame(const onnx_translator *t, besra_error *error);

#define ONNX_REQUIRE(t, condition, ...)                                                            \
    do {                                                                                           \
        if (!(condition)) BESRA_BUILD_FAIL((t)->b, BESRA_ERR_MALFORMED, __VA_ARGS__);              \
    } while (0)
#define ONNX_SUPPORT(t, condition, ...)                                                            \
    do {                                                                                           \
        if (!(condition)) BESRA_BUILD_FAIL((t)->b, BESRA_ERR_UNSUPPORTED, __VA_ARGS__);            \
    } while (0)

besra_value *onnx_optional(onnx_translator *t, int input); /* NULL if it is left out. */
besra_value *onnx_input(onnx_translator *t, int input);
besra_value *onnx_real_input(onnx_translator *t, int input, int least_rank);
bool onnx_wants(const onnx_translator *t, int output);
void onnx_give(onnx_translator *t, int output, besra_value *value);

/* An attribute that is never asked for fails the import. */
const onnx_attribute *onnx_attribute_of(onnx_translator *t, const char *name); /* Or NULL. */
int64_t onnx_whole(onnx_translator *t, const char *name, int64_t fallback);
float onnx_real(onnx_translator *t, const char *name, float fallback);
/* Its place among `choices`, which are separated by |. The first is the default. */
int onnx_choice(onnx_translator *t, const char *name, const char *choices);

typedef struct {
    const int64_t *at;
    int64_t count;
} onnx_list;
/* From a constant input if the node has it, or else from the attribute. Either may be -1 or NULL.
 * With neither, `at` is NULL. */
onnx_list onnx_list_of(onnx_translator *t, int input, const char *attribute);
/* A constant input of one element. */
double onnx_number(onnx_translator *t, int input, double fallback);
int onnx_axis(onnx_translator *t, int64_t axis, int rank);
/* A bit for each of the axes. */
unsigned onnx_axes(onnx_translator *t, onnx_list axes, int rank);
besra_shape onnx_shape(onnx_translator *t, onnx_list dims);
/* The product of the axes from `first` up to `end`. */
int64_t onnx_span(const besra_value *x, int first, int end);

/* Shared by the operators. */
besra_value *onnx_convolve(onnx_translator *t, besra_value *x, besra_value *weights,
                           besra_value *bias);
besra_value *onnx_multiply_matrices(onnx_translator *t, besra_value *x, besra_value *y,
                                    besra_value *bias);
besra_value *onnx_take(onnx_translator *t, besra_value *x, int axis, besra_value *positions);
/* A list of one number for each entry of an axis, shaped to be broadcast over `x`. */
besra_value *onnx_along(onnx_translator *t, besra_value *terms, const besra_value *x, int axis);
/* Runs NMS on constants. The arrays' workspace is filled in here. */
void onnx_run_nms(onnx_translator *t, const besra_nms_options *options, besra_nms_arrays *arrays);

#endif
