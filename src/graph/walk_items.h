/* What one item of each walk does. Shared by the CPU and the GPU. */
#ifndef BESRA_GRAPH_WALK_ITEMS_H
#define BESRA_GRAPH_WALK_ITEMS_H

#include "graph/walk.h"

/* On a GPU, several threads may share an item. */
typedef struct {
    const besra_walk *walk;
    int32_t at[BESRA_WALK_OPERANDS];
    int32_t thread, threads;
} besra_item;

#ifdef __CUDACC__
typedef float besra_total;
__device__ float besra_combine_threads(int32_t kind, float value, int32_t threads);
#else
typedef double besra_total;
#define besra_combine_threads(kind, value, threads) (value)
#endif

BESRA_INLINE besra_item besra_item_at(const besra_walk *walk, int operands, int32_t number,
                                      int32_t thread, int32_t threads) {
    besra_item item = {.walk = walk, .at = {0}, .thread = thread, .threads = threads};
    for (int axis = 0; axis < walk->rank; axis++) {
        int32_t index = besra_take_remainder(&number, &walk->dims[axis]);
        for (int i = 0; i < operands; i++) item.at[i] += index * walk->operands[i].strides[axis];
    }
    return item;
}

BESRA_INLINE float item_real(const besra_item *item, int operand, int32_t along) {
    const besra_operand *o = &item->walk->operands[operand];
    return besra_get_real(o->data, o->type, item->at[operand] + (int64_t)along * o->inner_stride);
}

BESRA_INLINE int64_t item_integer(const besra_item *item, int operand, int32_t along) {
    const besra_operand *o = &item->walk->operands[operand];
    return besra_get_integer(o->data, o->type,
                             item->at[operand] + (int64_t)along * o->inner_stride);
}

BESRA_INLINE bool item_is_real(const besra_item *item, int operand) {
    return besra_type_is_real(item->walk->operands[operand].type);
}

BESRA_INLINE void item_set_real(const besra_item *item, int32_t along, float value) {
    const besra_operand *o = item->walk->operands;
    besra_set_real(o->data, o->type, item->at[0] + (int64_t)along * o->inner_stride, value);
}

BESRA_INLINE void item_set_integer(const besra_item *item, int64_t value) {
    besra_set_integer(item->walk->operands->data, item->walk->operands->type, item->at[0], value);
}

BESRA_INLINE void item_move(const besra_item *item, int operand, int32_t along) {
    if (item_is_real(item, operand))
        item_set_real(item, 0, item_real(item, operand, along));
    else
        item_set_integer(item, item_integer(item, operand, along));
}

BESRA_INLINE void besra_item_copy(const besra_item *item) {
    const besra_walk *walk = item->walk;
    if (walk->activation.kind == BESRA_ACT_NONE)
        item_move(item, 1, 0);
    else
        item_set_real(item, 0, besra_activate(walk->activation, item_real(item, 1, 0)));
    if (walk->not_finite &&
        !(besra_is_finite(item_real(item, 0, 0)) && besra_is_finite(item_real(item, 1, 0))))
        *walk->not_finite = 1;
}

BESRA_INLINE void besra_item_binary(const besra_item *item) {
    int32_t kind = item->walk->variant;
    if (item_is_real(item, 1) || item_is_real(item, 2))
        item_set_real(
            item, 0,
            besra_activate(item->walk->activation, besra_combine_reals(kind, item_real(item, 1, 0),
                                                                       item_real(item, 2, 0))));
    else
        item_set_integer(
            item, besra_combine_integers(kind, item_integer(item, 1, 0), item_integer(item, 2, 0)));
}

BESRA_INLINE void besra_item_select(const besra_item *item) {
    if (item_integer(item, 1, 0))
        item_move(item, 2, 0);
    else
        item_move(item, 3, 0);
}

/* A position that is out of range gives a NaN, which the check of the outputs then finds. */
BESRA_INLINE void besra_item_gather(const besra_item *item) {
    int64_t position = item_integer(item, 2, 0), length = item->walk->length;
    if (position >= -length && position < length)
        item_move(item, 1, (int32_t)(position < 0 ? position + length : position));
    else
        item_set_real(item, 0, NAN);
}

/* Of (x - centre), or of its square. */
BESRA_INLINE float item_sum(const besra_item *item, float centre, bool squares) {
    besra_total sum = 0;
    for (int32_t i = item->thread; i < item->walk->length; i += item->threads) {
        besra_total x = item_real(item, 1, i) - centre;
        sum += squares ? x * x : x;
    }
    return (float)besra_combine_threads(BESRA_BINARY_ADD, sum, item->threads);
}

BESRA_INLINE float item_fold(const besra_item *item, int32_t kind) {
    float result = kind == BESRA_BINARY_MULTIPLY  ? 1
                   : kind == BESRA_BINARY_MINIMUM ? INFINITY
                                                  : -INFINITY;
    for (int32_t i = item->thread; i < item->walk->length; i += item->threads)
        result = besra_combine_reals(kind, result, item_real(item, 1, i));
    return besra_combine_threads(kind, result, item->threads);
}

BESRA_INLINE int64_t item_fold_integers(const besra_item *item, int32_t kind) {
    int32_t length = item->walk->length;
    int32_t each = kind == BESRA_REDUCE_MEAN ? (int32_t)BESRA_BINARY_ADD : kind;
    int64_t result = length ? item_integer(item, 1, 0)
                            : kind == BESRA_BINARY_MULTIPLY || kind == BESRA_BINARY_MINIMUM;
    for (int32_t i = 1; i < length; i++)
        result = besra_combine_integers(each, result, item_integer(item, 1, i));
    return kind == BESRA_REDUCE_MEAN && length ? result / length : result;
}

/* The first NaN wins, as in NumPy, so that it reaches the output through a gather. */
BESRA_INLINE int32_t item_find(const besra_item *item, bool least) {
    int32_t best = 0;
    for (int32_t i = 0; i < item->walk->length; i++) {
        int32_t low = least ? i : best, high = least ? best : i;
        if (!item_is_real(item, 1)) {
            if (item_integer(item, 1, low) < item_integer(item, 1, high)) best = i;
            continue;
        }
        if (isnan(item_real(item, 1, i))) return i;
        if (item_real(item, 1, low) < item_real(item, 1, high)) best = i;
    }
    return best;
}

BESRA_INLINE void besra_item_reduce(const besra_item *item) {
    int32_t kind = item->walk->variant;
    if (kind > BESRA_REDUCE_MEAN) {
        item_set_integer(item, item_find(item, kind == BESRA_REDUCE_FIRST_LEAST));
    } else if (!item_is_real(item, 1)) {
        item_set_integer(item, item_fold_integers(item, kind));
    } else {
        bool sums = kind == BESRA_BINARY_ADD || kind == BESRA_REDUCE_MEAN;
        float result = sums ? item_sum(item, 0, false) : item_fold(item, kind);
        if (kind == BESRA_REDUCE_MEAN) result /= (float)item->walk->length;
        if (item->thread == 0) item_set_real(item, 0, result);
    }
}

/* Variant 1 gives the logarithm. */
BESRA_INLINE void besra_item_softmax(const besra_item *item) {
    float largest = item_fold(item, BESRA_BINARY_MAXIMUM);
    besra_total share = 0;
    for (int32_t i = item->thread; i < item->walk->length; i += item->threads)
        share += expf(item_real(item, 1, i) - largest);
    float sum = (float)besra_combine_threads(BESRA_BINARY_ADD, share, item->threads);
    for (int32_t i = item->thread; i < item->walk->length; i += item->threads) {
        float x = item_real(item, 1, i) - largest;
        item_set_real(item, i, item->walk->variant ? x - logf(sum) : expf(x) / sum);
    }
}

BESRA_INLINE void besra_item_normalise(const besra_item *item) {
    float length = (float)item->walk->length, mean = item_sum(item, 0, false) / length;
    float scale = 1 / sqrtf(item_sum(item, mean, true) / length + item->walk->epsilon);
    for (int32_t i = item->thread; i < item->walk->length; i += item->threads)
        item_set_real(item, i, (item_real(item, 1, i) - mean) * scale);
}

BESRA_INLINE void besra_item_dot(const besra_item *item) {
    besra_total sum = 0;
    for (int32_t i = 0; i < item->walk->length; i++)
        sum += (besra_total)item_real(item, 1, i) * item_real(item, 2, i);
    item_set_real(item, 0, (float)sum);
}

BESRA_INLINE float item_cell(const besra_item *item, int32_t y, int32_t x) {
    const besra_walk *walk = item->walk;
    return besra_get_real(walk->operands[1].data, walk->operands[1].type,
                          item->at[1] + (int64_t)y * walk->cell_strides[0] +
                              (int64_t)x * walk->cell_strides[1]);
}

BESRA_INLINE void besra_item_resample(const besra_item *item) {
    const besra_tap *down =
        (const besra_tap *)((const float *)item->walk->operands[2].data + item->at[2]);
    const besra_tap *across =
        (const besra_tap *)((const float *)item->walk->operands[3].data + item->at[3]);
    float sum = 0;
    for (int32_t i = 0; i < item->walk->sizes[0]; i++) {
        for (int32_t j = 0; j < item->walk->sizes[1]; j++) {
            float weight = down[i].weight * across[j].weight;
            if (weight != 0) sum += weight * item_cell(item, down[i].position, across[j].position);
        }
    }
    item_set_real(item, 0, sum);
}

/* With zeros around the map. */
BESRA_INLINE float item_bilinear(const besra_item *item, float y, float x) {
    const besra_walk *walk = item->walk;
    float sum = isnan(x + y) ? NAN : 0, top = floorf(y), left = floorf(x);
    for (int corner = 0; corner < 4; corner++) {
        float row = top + (float)(corner >> 1), column = left + (float)(corner & 1);
        if (row >= 0 && row < (float)walk->sizes[0] && column >= 0 &&
            column < (float)walk->sizes[1])
            sum += (1 - fabsf(y - row)) * (1 - fabsf(x - column)) *
                   item_cell(item, (int32_t)row, (int32_t)column);
    }
    return sum;
}

BESRA_INLINE void besra_item_deform(const besra_item *item) {
    const besra_walk *walk = item->walk;
    float y = (float)(item->at[4] + walk->operands[4].inner_stride) + item_real(item, 2, 0);
    float x = (float)(item->at[5] + walk->operands[5].inner_stride) + item_real(item, 2, 1);
    float sum = item_bilinear(item, y, x);
    item_set_real(item, 0, walk->operands[3].data ? sum * item_real(item, 3, 0) : sum);
}

/* From -1..1 to the cells of a side. */
BESRA_INLINE float item_place(int32_t flags, float place, int32_t cells) {
    float margin = flags & BESRA_SAMPLE_FROM_CENTRES ? 0 : 0.5f, last = (float)(cells - 1);
    if (flags & BESRA_SAMPLE_REFLECTED) place = 1 - fabsf(fmodf(fabsf(place + 1), 4) - 2);
    float at = (place + 1) * (last + 2 * margin) * 0.5f - margin;
    if (flags & (BESRA_SAMPLE_BORDER | BESRA_SAMPLE_REFLECTED))
        at = at < 0 ? 0 : at > last ? last : at;
    return flags & BESRA_SAMPLE_NEAREST ? rintf(at) : at;
}

BESRA_INLINE void besra_item_sample(const besra_item *item) {
    const besra_walk *walk = item->walk;
    item_set_real(item, 0,
                  item_bilinear(item,
                                item_place(walk->variant, item_real(item, 2, 1), walk->sizes[0]),
                                item_place(walk->variant, item_real(item, 2, 0), walk->sizes[1])));
}

/* The variant is a besra_ssd_code. Priors and results are corners. */
BESRA_INLINE void besra_item_unprior(const besra_item *item) {
    int32_t code = item->walk->variant, swap = code == BESRA_SSD_TF_CENTRE;
    for (int32_t axis = 0; axis < 2; axis++) {
        float low = item_real(item, 2, axis);
        float high = item_real(item, 2, 2 + axis);
        float size = high - low;
        float first = item_real(item, 1, axis ^ swap) * item_real(item, 3, axis);
        float second = item_real(item, 1, 2 + (axis ^ swap)) * item_real(item, 3, 2 + axis);
        if (code == BESRA_SSD_CORNER || code == BESRA_SSD_CORNER_SIZE) {
            if (code == BESRA_SSD_CORNER) size = 1;
            low += first * size;
            high += second * size;
        } else {
            /* The limit keeps a wild offset, in a box that nobody wants, from overflowing. */
            float centre = (low + high) * 0.5f + first * size;
            size *= 0.5f * expf(second > 60 ? 60 : second);
            low = centre - size;
            high = centre + size;
        }
        item_set_real(item, axis, low);
        item_set_real(item, 2 + axis, high);
    }
}

#endif
