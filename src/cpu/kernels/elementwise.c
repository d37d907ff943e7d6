/* Activations and binary ops whose output is a map. */
#include "cpu/kernels/rows.h"

/* Each pixel's channels lie together, or are one value. */
static bool has_channel_runs(const besra_value *value) {
    return value->shape.dims[BESRA_AXIS_C] == 1 || value->strides[BESRA_AXIS_C] == 1;
}

static bool elementwise_supports(const besra_node *node) {
    return (node->op != &besra_op_binary ||
            ((const besra_binary_attrs *)node->attrs)->kind <= BESRA_BINARY_DIVIDE) &&
           besra_value_is_map(node->output) && has_channel_runs(node->inputs[0]) &&
           has_channel_runs(node->inputs[node->input_count - 1]);
}

static const float *pixel_of(const besra_view *view, int64_t image, int64_t y, int64_t x) {
    const int64_t *dims = view->shape.dims, *strides = view->strides;
    return (const float *)view->data + (dims[0] > 1 ? image * strides[0] : 0) +
           (dims[2] > 1 ? y * strides[2] : 0) + (dims[3] > 1 ? x * strides[3] : 0);
}

/* A constant has no slack after it, so its last vector is read by the element. */
VEC_INLINE vec load_channels(const besra_view *view, const float *pixel, int channel) {
    int64_t room = view->shape.dims[BESRA_AXIS_C] - channel;
    if (view->shape.dims[BESRA_AXIS_C] == 1) return vec_all(*pixel);
    if (room >= LANES) return vec_load(pixel + channel);
    vec value = vec_all(0);
    for (int lane = 0; lane < room; lane++) value[lane] = pixel[channel + lane];
    return value;
}

VEC_INLINE vec combine(int32_t kind, vec a, vec b) {
    if (kind == BESRA_BINARY_ADD) return a + b;
    return kind == BESRA_BINARY_MULTIPLY ? a * b : kind == BESRA_BINARY_SUBTRACT ? a - b : a / b;
}

static void elementwise_task(const void *context, int64_t task, int worker) {
    (void)worker;
    const besra_cpu_step *step = context;
    const besra_node *node = step->node;
    const besra_binary_attrs *binary = node->op == &besra_op_binary ? node->attrs : NULL;
    besra_activation f = binary ? binary->activation : *(const besra_activation *)node->attrs;
    besra_view a = besra_value_view(node->inputs[0], step->program->arena);
    besra_view b = besra_value_view(node->inputs[node->input_count - 1], step->program->arena);
    besra_map out = besra_value_map(node->output, step->program->arena);
    row_range rows = rows_of(step, &out, task);
    for (int64_t row = rows.first; row < rows.end; row++) {
        for (int x = 0; x < out.w; x++) {
            const float *first = pixel_of(&a, row / out.h, row % out.h, x);
            const float *second = pixel_of(&b, row / out.h, row % out.h, x);
            float *to = (float *)out.data + (row * out.w + x) * out.pitch;
            for (int c = 0; c < out.c; c += LANES) {
                vec value = load_channels(&a, first, c);
                if (binary) value = combine(binary->kind, value, load_channels(&b, second, c));
                vec_activate(f, &value, 1);
                vec_store_within(to + c, value, out.c - c);
            }
            for (int c = 0; !besra_activation_is_common(f) && c < out.c; c++)
                to[c] = besra_activate(f, to[c]);
        }
    }
}

const besra_cpu_kernel ISA_SYMBOL(activation) = {
    "activation", &besra_op_activation, elementwise_supports, NULL, prepare_rows, elementwise_task};
const besra_cpu_kernel ISA_SYMBOL(binary) = {"binary", &besra_op_binary, elementwise_supports,
                                             NULL,     prepare_rows,     elementwise_task};
