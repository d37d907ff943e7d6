#include "model/first_nodes.h"

#include "graph/ops.h"

/* A mean between these is one of pixels from 0 to 255. */
enum { LEAST_BYTE_MEAN = 50, MOST_BYTE_MEAN = 200 };

/* A scale to 0..1, a mean and a std. Later arithmetic was learnt. */
enum { MOST_STEPS = 3 };

/* What the nodes so far compute for each channel: (pixel - mean) / std. */
typedef struct {
    float mean[3], std[3];
} normalising;

/* Returns false for a node that is no such step. */
static bool take_step(const besra_node *node, normalising *so_far) {
    if (node->op != &besra_op_binary) return false;
    int32_t kind = ((const besra_binary_attrs *)node->attrs)->kind;
    bool commutes = kind == BESRA_BINARY_ADD || kind == BESRA_BINARY_MULTIPLY;
    const besra_value *terms = node->inputs[commutes && node->inputs[0]->constant ? 0 : 1];
    int64_t count = besra_shape_count(&terms->shape);
    if (!terms->constant || terms->type != BESRA_F32 || (count != 1 && count != 3)) return false;
    for (int c = 0; c < 3; c++) {
        float term = ((const float *)terms->constant)[c % count];
        switch (kind) {
        case BESRA_BINARY_ADD: so_far->mean[c] -= term * so_far->std[c]; break;
        case BESRA_BINARY_SUBTRACT: so_far->mean[c] += term * so_far->std[c]; break;
        case BESRA_BINARY_MULTIPLY: so_far->std[c] /= term; break;
        case BESRA_BINARY_DIVIDE: so_far->std[c] *= term; break;
        default: return false;
        }
    }
    return true;
}

static bool is_near(float value, float usual) { return fabsf(value - usual) < 0.02f * usual; }

/* ImageNet's mean, which Caffe's is close to, has more red than blue. 0 for any other. */
static besra_channel_order order_of(const float *mean, float unit) {
    const float red = 0.485f * unit;
    const float blue = 0.406f * unit;
    if (is_near(mean[0], red) && is_near(mean[2], blue)) return BESRA_CHANNELS_RGB;
    if (is_near(mean[0], blue) && is_near(mean[2], red)) return BESRA_CHANNELS_BGR;
    return 0;
}

/* The value of white in the input, or 0. A scale alone must be the usual one: a learnt batch norm
 * also scales down, but its input may have had a mean taken off. */
static float unit_shown_by(const normalising *steps) {
    float mean = steps->mean[0];
    if (mean > LEAST_BYTE_MEAN && mean < MOST_BYTE_MEAN) return 255;
    if (mean == 0 && is_near(steps->std[0], 255)) return 255;
    return order_of(steps->mean, 1) || is_near(steps->std[0], 1 / 255.0f) ? 1 : 0;
}

static bool moves_channels(const besra_node *node, const besra_value *picture) {
    const besra_value *input = node->inputs[0];
    if (node->op == &besra_op_slice) {
        int axis = ((const besra_slice_attrs *)node->attrs)->axis;
        return input->shape.dims[axis] == picture->shape.dims[BESRA_AXIS_C];
    }
    return node->op == &besra_op_gather;
}

void besra_read_first_nodes(const besra_graph *graph, besra_stated_preprocess *stated) {
    if (stated->parts & BESRA_PREPROCESS_NORMALISING) return;
    normalising so_far = {.std = {1, 1, 1}};
    int step_count = 0;
    bool order_is_lost = false;
    float unit = graph->inputs[0].type == BESRA_U8 ? 255 : 0; /* The input's white. */
    BESRA_EACH_NODE (node, graph) {
        if (node->op == &besra_op_conv || node->op == &besra_op_batch_norm) break;
        order_is_lost |= moves_channels(node, graph->inputs[0].value);
        if (!take_step(node, &so_far)) continue;
        if (!unit) unit = unit_shown_by(&so_far);
        if (++step_count == MOST_STEPS) break;
    }
    if (!unit) return;
    float std = 255 / unit;
    besra_preprocess rule = {.channel_order = order_of(so_far.mean, unit), .std = {std, std, std}};
    unsigned parts = BESRA_PREPROCESS_NORMALISING;
    if (rule.channel_order && !order_is_lost) parts |= BESRA_PREPROCESS_CHANNELS;
    besra_state_preprocess(stated, &rule, parts & ~stated->parts, "its first nodes");
}
