/* The ops that take a whole row of the last axis at a time. */
#include <stdio.h>

#include "graph/norm.h"
#include "post/nms.h"

static double element(const besra_view *view, int64_t *row, int64_t position) {
    row[view->shape.rank - 1] = position;
    return besra_view_get(view, row);
}

static besra_shape rows_of(const besra_view *view) {
    besra_shape rows = view->shape;
    rows.rank--;
    return rows;
}

static void layer_norm_reference(const besra_node *node, const besra_view *in,
                                 const besra_view *out) {
    const besra_norm_attrs *attrs = node->attrs;
    besra_shape rows = rows_of(in);
    int64_t row[BESRA_MAX_RANK] = {0}, length = in->shape.dims[rows.rank];
    do {
        double mean = 0, variance = attrs->epsilon;
        for (int64_t i = 0; i < length; i++) mean += element(in, row, i) / (double)length;
        for (int64_t i = 0; i < length; i++)
            variance += pow(element(in, row, i) - mean, 2) / (double)length;
        for (int64_t i = 0; i < length; i++) {
            double unit = (element(in, row, i) - mean) / sqrt(variance);
            double scaled = unit * besra_view_get(&in[1], &i) + besra_view_get(&in[2], &i);
            besra_view_set(out, row, besra_activate(attrs->activation, (float)scaled));
        }
    } while (besra_index_next(&rows, row));
}

static void layer_norm_describe(const besra_node *node, char *text, size_t size) {
    const besra_norm_attrs *attrs = node->attrs;
    snprintf(text, size, "%s", besra_activation_name(attrs->activation));
}

const besra_op besra_op_layer_norm = {
    .name = "layer_norm",
    .min_inputs = 3,
    .max_inputs = 3,
    .attrs_size = sizeof(besra_norm_attrs),
    .infer = besra_infer_same_shape,
    .type = besra_real_type,
    .reference = layer_norm_reference,
    .describe = layer_norm_describe,
    .takes_tensors = true,
};

static besra_status top_k_infer(const besra_node *node, besra_shape *shape, besra_error *error) {
    (void)error;
    *shape = node->inputs[0]->shape;
    shape->dims[shape->rank - 1] = *(const int32_t *)node->attrs;
    return BESRA_OK;
}

static besra_type top_k_type(const besra_node *node) {
    (void)node;
    return BESRA_I64;
}

static uint64_t key_at(const besra_view *view, int64_t *row, int64_t position) {
    float value = (float)element(view, row, position);
    /* A NaN of either sign ranks first, so that it reaches the output. */
    return besra_key(isnan(value) ? fabsf(value) : value, (uint32_t)position);
}

/* Each key is inserted among the best so far, which the output's own row holds. */
static void top_k_reference(const besra_node *node, const besra_view *in, const besra_view *out) {
    besra_shape rows = rows_of(in);
    int64_t row[BESRA_MAX_RANK] = {0}, k = *(const int32_t *)node->attrs;
    uint64_t *best = out->data;
    do {
        for (int64_t i = 0; i < in->shape.dims[rows.rank]; i++) {
            uint64_t key = key_at(in, row, i);
            if (i >= k && key < best[k - 1]) continue;
            int64_t at = BESRA_MIN(i, k - 1);
            for (; at > 0 && best[at - 1] < key; at--) best[at] = best[at - 1];
            best[at] = key;
        }
        for (int64_t i = 0; i < k; i++, best++) *best = besra_key_pair(*best);
    } while (besra_index_next(&rows, row));
}

const besra_op besra_op_top_k = {
    .name = "top_k",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(int32_t),
    .infer = top_k_infer,
    .type = top_k_type,
    .reference = top_k_reference,
    .takes_tensors = true,
};
