/* YOLO's attention projects with one convolution, whose filters hold each head's queries, keys and
 * values in turn. The values are then no map, and would be copied for the depthwise convolution
 * that reads them. With the filters reordered, each of the three is a slice of the channels. */
#include "graph/conv_shape.h"
#include "passes/match.h"

enum { MOST_SLICES = 4 };

/* A view of a convolution's map, whose channels are two of its axes: heads, and the sliced one. */
typedef struct {
    besra_view_chain chain;
    int64_t strides[BESRA_MAX_RANK];
    int64_t heads, head_channels;
    besra_node *slices[MOST_SLICES];
    int slice_count;
} projection;

static const besra_slice_attrs *attrs_of(const besra_node *slice) { return slice->attrs; }

/* Its readers must be slices of one axis, which together take as much as that has. */
static bool find_slices(const besra_value *view, projection *p) {
    if (!view->reader || view->readers > MOST_SLICES) return false;
    int axis = attrs_of(view->reader)->axis;
    int64_t taken = 0;
    for (besra_node *slice = view->reader; slice; slice = slice->other_reader) {
        if (attrs_of(slice)->axis != axis || attrs_of(slice)->step != 1) return false;
        p->slices[p->slice_count++] = slice;
        taken += attrs_of(slice)->length;
    }
    p->head_channels = view->shape.dims[axis];
    return p->slice_count == view->readers && p->slice_count > 1 && taken == p->head_channels;
}

static bool find_projection(besra_value *view, projection *p) {
    *p = (projection){0};
    if (!find_slices(view, p)) return false;
    besra_trace_view(view, &p->chain);
    const besra_node *conv = producer_if(p->chain.map, &besra_op_conv);
    if (!conv || p->chain.count == 0 || p->chain.map->readers != 1 || besra_is_int8_conv(conv) ||
        conv->inputs[BESRA_CONV_RESIDUAL] || ((const besra_conv_attrs *)conv->attrs)->groups != 1 ||
        !besra_view_strides(&p->chain, p->strides) || p->strides[attrs_of(p->slices[0])->axis] != 1)
        return false;
    int64_t channels = p->chain.map->shape.dims[BESRA_AXIS_C];
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (p->strides[axis] == p->head_channels &&
            view->shape.dims[axis] * p->head_channels == channels)
            p->heads = view->shape.dims[axis];
    return p->heads > 1;
}

static besra_value *reorder_filters(besra_builder *b, const projection *p, besra_value *given) {
    if (!given) return NULL;
    int64_t each = besra_shape_count(&given->shape) / (p->heads * p->head_channels);
    float *next;
    besra_value *reordered = besra_build_blank(b, BESRA_F32, given->shape, &next);
    for (int i = 0; i < p->slice_count; i++) {
        const besra_slice_attrs *slice = attrs_of(p->slices[i]);
        for (int64_t head = 0; head < p->heads; head++, next += slice->length * each)
            memcpy(next,
                   besra_value_floats(given) + (head * p->head_channels + slice->start) * each,
                   (size_t)(slice->length * each) * sizeof(float));
    }
    return reordered;
}

/* A map as a slice's output, whose axes lie in memory in the order of the projection's strides. */
static besra_value *viewed_as(besra_builder *b, const projection *p, besra_value *map,
                              const besra_shape *shape) {
    besra_shape in_memory = {.rank = shape->rank};
    besra_transpose_attrs order = {.from_axis = {0}};
    for (int axis = 0; axis < shape->rank; axis++) {
        for (int other = 0; other < shape->rank; other++)
            order.from_axis[axis] += p->strides[other] > p->strides[axis] ||
                                     (p->strides[other] == p->strides[axis] && other < axis);
        in_memory.dims[order.from_axis[axis]] = shape->dims[axis];
    }
    map = besra_build_move_axis(b, map, BESRA_AXIS_C, BESRA_AXIS_W);
    return besra_build_transpose(b, besra_build_reshape(b, map, in_memory), order);
}

static void regroup(besra_builder *b, const projection *p) {
    besra_node *conv = p->chain.map->producer;
    for (int input = BESRA_CONV_WEIGHTS; input <= BESRA_CONV_SCALE; input++)
        conv->inputs[input] = reorder_filters(b, p, conv->inputs[input]);
    int64_t start = 0;
    for (int i = 0; i < p->slice_count; i++) {
        besra_node *slice = p->slices[i];
        int64_t channels = p->heads * attrs_of(slice)->length;
        begin_rewrite(b, slice);
        besra_value *map = besra_build_slice(b, conv->output, BESRA_AXIS_C, start, channels);
        end_rewrite(slice, viewed_as(b, p, map, &slice->output->shape));
        start += channels;
    }
}

void besra_pass_group_projections(besra_builder *b) {
    besra_graph_count_readers(b->graph);
    for (besra_value *value = b->graph->values; value; value = value->next) value->reader = NULL;
    for (besra_node *node = b->graph->last; node; node = node->previous) {
        if (node->op != &besra_op_slice) continue;
        node->other_reader = node->inputs[0]->reader;
        node->inputs[0]->reader = node;
    }
    BESRA_EACH_NODE (node, b->graph) {
        projection p;
        if (find_projection(node->output, &p)) regroup(b, &p);
    }
    besra_pass_merge_repeats(b->graph);
}
