#include "passes/factors.h"

/* The fewest factors for a view's elements, innermost first. Returns how many. */
static int merge_axes(const besra_value *view, besra_factor *runs) {
    int count = 0;
    for (int axis = view->shape.rank - 1; axis >= 0; axis--) {
        besra_factor next = {.length = view->shape.dims[axis], .stride = view->strides[axis]};
        if (next.length == 1) continue;
        if (count && next.stride == runs[count - 1].length * runs[count - 1].stride)
            runs[count - 1].length *= next.length;
        else
            runs[count++] = next;
    }
    return count;
}

bool besra_factors_of(const besra_value *view, const besra_shape *shape, besra_factors *out) {
    besra_factor runs[BESRA_MAX_RANK] = {0}, found[BESRA_MAX_RANK];
    int run_count = merge_axes(view, runs), run = 0, count = 0;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        for (int64_t needed = shape->dims[axis]; needed > 1;) {
            if (run == run_count || count == BESRA_MAX_RANK) return false;
            int64_t length = BESRA_MIN(needed, runs[run].length);
            if (length == 0 || needed % length != 0 || runs[run].length % length != 0) return false;
            found[count++] =
                (besra_factor){.axis = axis, .length = length, .stride = runs[run].stride};
            needed /= length;
            runs[run].stride *= length;
            runs[run].length /= length;
            if (runs[run].length == 1) run++;
        }
    }
    *out = (besra_factors){.count = count};
    for (int i = 0; i < count; i++) out->at[i] = found[count - 1 - i];
    return true;
}

static void transpose(const besra_node *node, besra_factors *factors) {
    const int32_t *from_axis = ((const besra_transpose_attrs *)node->attrs)->from_axis;
    const besra_factors given = *factors;
    besra_factor *next = factors->at;
    for (int axis = 0; axis < node->output->shape.rank; axis++) {
        for (int i = 0; i < given.count; i++) {
            if (given.at[i].axis != from_axis[axis]) continue;
            *next = given.at[i];
            next++->axis = axis;
        }
    }
}

/* It must take whole entries of the axis' outermost factor. */
static bool slice(const besra_node *node, besra_factors *factors) {
    const besra_slice_attrs *attrs = node->attrs;
    for (besra_factor *outer = factors->at; outer < factors->at + factors->count; outer++) {
        if (outer->axis != attrs->axis) continue;
        int64_t inner = node->inputs[0]->shape.dims[attrs->axis] / outer->length;
        if (attrs->start % inner != 0 || attrs->length % inner != 0 ||
            (inner > 1 && attrs->step != 1))
            return false;
        factors->offset += attrs->start / inner * outer->stride;
        outer->length = attrs->length / inner;
        outer->stride *= attrs->step;
        break;
    }
    return true;
}

bool besra_move_factors(const besra_node *node, besra_factors *factors) {
    if (node->op == &besra_op_slice) return slice(node, factors);
    transpose(node, factors);
    return true;
}

int64_t besra_factors_pitch(const besra_factors *map) {
    int64_t pitch = INT64_MAX, channels = 1;
    int pixel_factors = 0;
    for (const besra_factor *factor = map->at; factor < map->at + map->count; factor++) {
        if (factor->axis != BESRA_AXIS_C) {
            pitch = BESRA_MIN(pitch, factor->stride);
            pixel_factors++;
        } else if (factor->stride == 1) {
            channels = factor->length;
        } else {
            return 0;
        }
    }
    if (pixel_factors == 0 || pitch < channels) return 0;
    for (int64_t stride = pitch; pixel_factors > 0; pixel_factors--) {
        const besra_factor *next = map->at, *end = map->at + map->count;
        while (next < end && (next->axis == BESRA_AXIS_C || next->stride != stride)) next++;
        if (next == end) return 0;
        stride *= next->length;
    }
    return pitch;
}

bool besra_factors_match(const besra_factors *a, const besra_factors *b) {
    int64_t a_pitch = besra_factors_pitch(a), b_pitch = besra_factors_pitch(b);
    bool match = a_pitch && b_pitch && a->count == b->count;
    for (int i = 0; match && i < a->count; i++) {
        const besra_factor *x = &a->at[i], *y = &b->at[i];
        match = x->axis == y->axis &&
                (x->axis == BESRA_AXIS_C ||
                 (x->length == y->length && x->stride / a_pitch == y->stride / b_pitch));
    }
    return match;
}
