/* The ops that run as walks, written again from their definitions in graph/ops.h: an output element
 * at a time, by its logical index, in double precision. They share no code with the walks. */
#include "support/check.h"
#include "support/kernel_case.h"

typedef struct {
    int64_t at[BESRA_MAX_RANK];
} position;

typedef double definition(const besra_node *node, const besra_view *in, position p);

static double get(const besra_view *view, position p) { return besra_view_get(view, p.at); }

static position moved(position p, int axis, int64_t to) {
    p.at[axis] = to;
    return p;
}

static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double clamp(double x, double low, double high) { return fmin(fmax(x, low), high); }

static double activated(besra_activation f, double x) {
    switch (f.kind) {
    case BESRA_ACT_NONE: return x;
    case BESRA_ACT_LEAKY: return fmax(x, 0) + f.a * fmin(x, 0);
    case BESRA_ACT_CLAMP: return clamp(x, f.a, f.b);
    case BESRA_ACT_SIGMOID: return sigmoid(x);
    case BESRA_ACT_SWISH: return x * sigmoid(x);
    case BESRA_ACT_MISH: return x * tanh(log(1 + exp(x)));
    case BESRA_ACT_HARD_SWISH: return x * clamp(x + 3, 0, 6) / 6;
    case BESRA_ACT_TANH: return tanh(f.a * x);
    case BESRA_ACT_ELU: return f.b * (fmax(x, 0) + f.a * (exp(fmin(x, 0)) - 1));
    case BESRA_ACT_GELU_TANH: return x * sigmoid(2 * sqrt(2 / M_PI) * (x + 0.044715 * pow(x, 3)));
    case BESRA_ACT_HARD_MISH: return x * clamp(x + 2, 0, 2) / 2;
    case BESRA_ACT_RAMP: return fmax(x, 0) + f.a * x;
    case BESRA_ACT_HARD_SIGMOID: return clamp(f.a * x + f.b, 0, 1);
    case BESRA_ACT_GELU: return x * erfc(-x / sqrt(2)) / 2;
    case BESRA_ACT_SOFTPLUS: return log(1 + exp(x));
    case BESRA_ACT_EXP: return exp(x);
    case BESRA_ACT_FLOOR: return floor(x);
    default: REQUIRE(false, "activation %d has no definition here", f.kind);
    }
    return NAN;
}

static double combined(int32_t kind, double a, double b) {
    switch (kind) {
    case BESRA_BINARY_ADD: return a + b;
    case BESRA_BINARY_MULTIPLY: return a * b;
    case BESRA_BINARY_SUBTRACT: return a - b;
    case BESRA_BINARY_MINIMUM: return fmin(a, b);
    case BESRA_BINARY_MAXIMUM: return fmax(a, b);
    case BESRA_BINARY_SLOPE: return fmax(a, 0) + b * fmin(a, 0);
    default: REQUIRE(false, "binary op %d has no definition here", kind);
    }
    return NAN;
}

static double copy(const besra_node *node, const besra_view *in, position p) {
    if (node->op != &besra_op_activation) return get(in, p);
    return activated(*(const besra_activation *)node->attrs, get(in, p));
}

static double binary(const besra_node *node, const besra_view *in, position p) {
    const besra_binary_attrs *attrs = node->attrs;
    return activated(attrs->activation, combined(attrs->kind, get(&in[0], p), get(&in[1], p)));
}

static double selected(const besra_node *node, const besra_view *in, position p) {
    (void)node;
    return trunc(get(&in[0], p)) != 0 ? get(&in[1], p) : get(&in[2], p);
}

static int axis_of(const besra_node *node) {
    return ((const besra_along_attrs *)node->attrs)->axis;
}

static double gather(const besra_node *node, const besra_view *in, position p) {
    return get(in, moved(p, axis_of(node), (int64_t)get(&in[1], p)));
}

static double reduce(const besra_node *node, const besra_view *in, position p) {
    int32_t kind = ((const besra_along_attrs *)node->attrs)->kind;
    int axis = axis_of(node);
    int64_t length = in->shape.dims[axis], found = 0;
    double result = get(in, moved(p, axis, 0));
    for (int64_t i = 1; i < length; i++) {
        double x = get(in, moved(p, axis, i));
        if (kind <= BESRA_REDUCE_MEAN) {
            result = combined(kind == BESRA_REDUCE_MEAN ? BESRA_BINARY_ADD : kind, result, x);
        } else if (kind == BESRA_REDUCE_FIRST_LARGEST ? x > result : x < result) {
            result = x;
            found = i;
        }
    }
    if (kind > BESRA_REDUCE_MEAN) return (double)found;
    return kind == BESRA_REDUCE_MEAN ? result / (double)length : result;
}

static double softmax(const besra_node *node, const besra_view *in, position p) {
    double sum = 0;
    for (int64_t i = 0; i < in->shape.dims[axis_of(node)]; i++)
        sum += exp(get(in, moved(p, axis_of(node), i)));
    double share = exp(get(in, p)) / sum;
    return ((const besra_along_attrs *)node->attrs)->kind ? log(share) : share;
}

/* Its rows are long, so their moments are found once, at their first element. */
static double normalise(const besra_node *node, const besra_view *in, position p) {
    static double mean, variance;
    int axis = axis_of(node);
    int64_t length = in->shape.dims[axis];
    if (p.at[axis] == 0 || axis != in->shape.rank - 1) {
        double sum = 0, squares = 0;
        for (int64_t i = 0; i < length; i++) {
            sum += get(in, moved(p, axis, i));
            squares += pow(get(in, moved(p, axis, i)), 2);
        }
        mean = sum / (double)length;
        variance = squares / (double)length - mean * mean;
    }
    return (get(in, p) - mean) / sqrt(variance + ((const besra_along_attrs *)node->attrs)->epsilon);
}

static double matmul(const besra_node *node, const besra_view *in, position p) {
    int last = node->output->shape.rank - 1;
    double sum = 0;
    for (int64_t k = 0; k < in->shape.dims[last]; k++)
        sum += get(&in[0], moved(p, last, k)) * get(&in[1], moved(p, last - 1, k));
    return sum;
}

static double cell(const besra_view *map, position p, int64_t y, int64_t x) {
    if (y < 0 || y >= map->shape.dims[BESRA_AXIS_H] || x < 0 || x >= map->shape.dims[BESRA_AXIS_W])
        return 0;
    return get(map, moved(moved(p, BESRA_AXIS_H, y), BESRA_AXIS_W, x));
}

static double resample(const besra_node *node, const besra_view *in, position p) {
    (void)node;
    int64_t height = in[1].shape.dims[1], width = in[2].shape.dims[1];
    const besra_tap *rows = (const besra_tap *)in[1].data + p.at[BESRA_AXIS_H] * height;
    const besra_tap *columns = (const besra_tap *)in[2].data + p.at[BESRA_AXIS_W] * width;
    double sum = 0;
    for (int64_t i = 0; i < height; i++)
        for (int64_t j = 0; j < width; j++)
            sum += (double)rows[i].weight * columns[j].weight *
                   cell(in, p, rows[i].position, columns[j].position);
    return sum;
}

static double bilinear(const besra_view *map, position p, double y, double x) {
    int64_t top = (int64_t)floor(y), left = (int64_t)floor(x);
    double down = y - floor(y), across = x - floor(x);
    double upper = cell(map, p, top, left) * (1 - across) + cell(map, p, top, left + 1) * across;
    double lower =
        cell(map, p, top + 1, left) * (1 - across) + cell(map, p, top + 1, left + 1) * across;
    return upper * (1 - down) + lower * down;
}

/* As in torchvision's deform_conv2d. */
static double deform(const besra_node *node, const besra_view *in, position p) {
    const besra_deform_attrs *attrs = node->attrs;
    const besra_window_axis *down = &attrs->window.y, *across = &attrs->window.x;
    int64_t channels = in->shape.dims[BESRA_AXIS_C];
    int64_t tap = p.at[BESRA_AXIS_C] / channels, channel = p.at[BESRA_AXIS_C] % channels;
    int64_t offset = channel / (channels / attrs->groups) * down->size * across->size + tap;
    int64_t row =
        p.at[BESRA_AXIS_H] * down->stride - down->pad_before + tap / across->size * down->dilation;
    int64_t column = p.at[BESRA_AXIS_W] * across->stride - across->pad_before +
                     tap % across->size * across->dilation;
    double y = (double)row + get(&in[1], moved(p, BESRA_AXIS_C, 2 * offset));
    double x = (double)column + get(&in[1], moved(p, BESRA_AXIS_C, 2 * offset + 1));
    double mask = in[2].data ? get(&in[2], moved(p, BESRA_AXIS_C, offset)) : 1;
    return mask * bilinear(in, moved(p, BESRA_AXIS_C, channel), y, x);
}

/* As in PyTorch's grid_sample. */
static double source_cell(int32_t flags, double place, int64_t cells) {
    double last = (double)(cells - 1);
    bool aligns_corners = flags & BESRA_SAMPLE_FROM_CENTRES;
    double low = aligns_corners ? 0 : -0.5, high = last - low;
    double at = low + (place + 1) / 2 * (high - low);
    while (flags & BESRA_SAMPLE_REFLECTED && (at < low || at > high))
        at = 2 * clamp(at, low, high) - at;
    if (flags & (BESRA_SAMPLE_BORDER | BESRA_SAMPLE_REFLECTED)) at = clamp(at, 0, last);
    return flags & BESRA_SAMPLE_NEAREST ? rint(at) : at;
}

static double sample(const besra_node *node, const besra_view *in, position p) {
    int32_t flags = *(const int32_t *)node->attrs;
    position place = {.at = {p.at[BESRA_AXIS_N], p.at[BESRA_AXIS_H], p.at[BESRA_AXIS_W]}};
    double x = source_cell(flags, get(&in[1], place), in->shape.dims[BESRA_AXIS_W]);
    double y = source_cell(flags, get(&in[1], moved(place, 3, 1)), in->shape.dims[BESRA_AXIS_H]);
    return bilinear(in, p, y, x);
}

/* As in the DecodeBBox of SSD's Caffe. */
static double decode_boxes(const besra_node *node, const besra_view *in, position p) {
    besra_ssd_code code = *(const besra_ssd_code *)node->attrs;
    int last = node->output->shape.rank - 1;
    int64_t axis = p.at[last] % 2, given = code == BESRA_SSD_TF_CENTRE ? 1 - axis : axis;
    double low = get(&in[1], moved(p, last, axis)), high = get(&in[1], moved(p, last, axis + 2));
    double corner_shift = get(&in[0], p) * get(&in[2], p);
    if (code == BESRA_SSD_CORNER) return get(&in[1], p) + corner_shift;
    if (code == BESRA_SSD_CORNER_SIZE) return get(&in[1], p) + corner_shift * (high - low);
    double shift = get(&in[0], moved(p, last, given)) * get(&in[2], moved(p, last, axis));
    double growth = get(&in[0], moved(p, last, given + 2)) * get(&in[2], moved(p, last, axis + 2));
    double centre = (low + high) / 2 + shift * (high - low), size = exp(growth) * (high - low);
    return p.at[last] < 2 ? centre - size / 2 : centre + size / 2;
}

static definition *const definitions[BESRA_WALK_COUNT] = {
    [BESRA_WALK_copy] = copy,           [BESRA_WALK_binary] = binary,
    [BESRA_WALK_select] = selected,     [BESRA_WALK_gather] = gather,
    [BESRA_WALK_reduce] = reduce,       [BESRA_WALK_softmax] = softmax,
    [BESRA_WALK_normalise] = normalise, [BESRA_WALK_dot] = matmul,
    [BESRA_WALK_resample] = resample,   [BESRA_WALK_deform] = deform,
    [BESRA_WALK_sample] = sample,       [BESRA_WALK_unprior] = decode_boxes,
};

int kernel_walk_kind(const besra_node *node) {
    if (!node->op->walk) return -1;
    besra_walk walk;
    besra_node_walk(node, NULL, &walk);
    return walk.kind;
}

void kernel_run_reference(const besra_node *node, void *arena) {
    int kind = kernel_walk_kind(node);
    if (kind < 0) {
        besra_node_run_reference(node, arena);
        return;
    }
    REQUIRE(definitions[kind], "%s has no definition here", node->op->name);
    besra_view in[BESRA_MAX_KERNEL_INPUTS], out = besra_value_view(node->output, arena);
    for (int i = 0; i < node->input_count; i++) in[i] = besra_value_view(node->inputs[i], arena);
    position p = {0};
    do besra_view_set(&out, p.at, definitions[kind](node, in, p));
    while (besra_index_next(&out.shape, p.at));
}
