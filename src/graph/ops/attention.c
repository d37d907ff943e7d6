/* The two kinds of attention. Only passes and importers that have checked the shapes make them. */
#include <stdio.h>

#include "graph/deformable.h"

enum { IMAGE, TOKEN, HEAD, DEPTH };

static besra_status attention_infer(const besra_node *node, besra_shape *shape,
                                    besra_error *error) {
    (void)error;
    *shape = node->inputs[0]->shape;
    shape->dims[DEPTH] = node->inputs[2]->shape.dims[DEPTH];
    return BESRA_OK;
}

static double element(const besra_view *view, const int64_t *row, int64_t token, int64_t depth) {
    return besra_view_get(view, (int64_t[]){row[IMAGE], token, row[HEAD], depth});
}

static void store_row(const besra_view *out, const int64_t *row, const double *sums, double scale) {
    for (int64_t d = 0; d < out->shape.dims[DEPTH]; d++)
        besra_view_set(out, (int64_t[]){row[IMAGE], row[TOKEN], row[HEAD], d}, sums[d] * scale);
}

static void attention_reference(const besra_node *node, const besra_view *in,
                                const besra_view *out) {
    besra_shape rows = out->shape;
    int64_t row[BESRA_MAX_RANK] = {0};
    rows.rank = DEPTH;
    do {
        double sums[BESRA_ATTENTION_DEEPEST] = {0}, total = 0, largest = -INFINITY;
        for (int64_t key = 0; key < in[1].shape.dims[TOKEN]; key++) {
            double score = 0;
            for (int64_t d = 0; d < in->shape.dims[DEPTH]; d++)
                score += element(in, row, row[TOKEN], d) * element(&in[1], row, key, d);
            score *= *(const float *)node->attrs;
            if (node->inputs[BESRA_ATTENTION_MASK]) {
                double mask = element(&in[BESRA_ATTENTION_MASK], row, row[TOKEN], key);
                if (mask == -INFINITY) continue;
                score += mask;
            }
            double top = fmax(largest, score), kept = exp(largest - top), share = exp(score - top);
            for (int64_t d = 0; d < out->shape.dims[DEPTH]; d++)
                sums[d] = sums[d] * kept + share * element(&in[2], row, key, d);
            total = total * kept + share;
            largest = top;
        }
        store_row(out, row, sums, total == 0 ? 0 : 1 / total);
    } while (besra_index_next(&rows, row));
}

static void attention_describe(const besra_node *node, char *text, size_t size) {
    snprintf(text, size, " over %lld%s", (long long)node->inputs[1]->shape.dims[TOKEN],
             node->inputs[BESRA_ATTENTION_MASK] ? " masked" : "");
}

static uint64_t attention_flops(const besra_node *node) {
    return 2 * (uint64_t)node->inputs[1]->shape.dims[TOKEN] *
           (uint64_t)(besra_shape_count(&node->inputs[0]->shape) +
                      besra_shape_count(&node->output->shape));
}

const besra_op besra_op_attention = {
    .name = "attention",
    .min_inputs = 3,
    .max_inputs = 4,
    .attrs_size = sizeof(float),
    .infer = attention_infer,
    .type = besra_real_type,
    .reference = attention_reference,
    .describe = attention_describe,
    .flops = attention_flops,
    .takes_tensors = true,
    .row_inputs = 7,
};

static besra_status deformable_infer(const besra_node *node, besra_shape *shape,
                                     besra_error *error) {
    (void)error;
    *shape = node->inputs[0]->shape;
    shape->dims[DEPTH] = node->inputs[1]->shape.dims[4];
    return BESRA_OK;
}

static void add_sample(const besra_view *map, const int64_t *row, const double *place,
                       double weight, double *sums) {
    const int64_t *dims = map->shape.dims;
    double x = (place[0] + 1) * (double)dims[2] / 2 - 0.5;
    double y = (place[1] + 1) * (double)dims[1] / 2 - 0.5;
    for (int64_t d = 0; d < dims[4] && isnan(x + y + weight); d++) sums[d] = NAN;
    for (int corner = 0; corner < 4; corner++) {
        double line = floor(y) + (corner >> 1), column = floor(x) + (corner & 1);
        if (!(line >= 0 && line < (double)dims[1] && column >= 0 && column < (double)dims[2]))
            continue;
        for (int64_t d = 0; d < dims[4]; d++)
            sums[d] += weight * (1 - fabs(y - line)) * (1 - fabs(x - column)) *
                       besra_view_get(map, (int64_t[]){row[IMAGE], (int64_t)line, (int64_t)column,
                                                       row[HEAD], d});
    }
}

static double weight_of(const besra_node *node, const besra_view *in, const int64_t *row,
                        int64_t point) {
    double given = element(in, row, row[TOKEN], point), total = 0;
    if (!((const besra_deformable_attrs *)node->attrs)->takes_logits) return given;
    for (int64_t other = 0; other < in->shape.dims[3]; other++)
        total += exp(element(in, row, row[TOKEN], other) - given);
    return 1 / total;
}

/* `at` counts the points of all levels. */
static double place_of(const besra_node *node, const besra_view *in, const int64_t *at,
                       double given) {
    const besra_deformable_attrs *attrs = node->attrs;
    if (!attrs->has_formula) return given;
    double operands[BESRA_PLACE_OPERANDS];
    for (int i = 0, input = node->input_count - BESRA_PLACE_OPERANDS; i < BESRA_PLACE_OPERANDS;
         i++, input++)
        operands[i] = node->inputs[input] ? besra_view_get(&in[input], at) : 1;
    return attrs->gain * given * operands[BESRA_PLACE_FACTOR] * operands[BESRA_PLACE_OTHER_FACTOR] +
           attrs->term_gain * operands[BESRA_PLACE_TERM] + attrs->shift;
}

static void deformable_reference(const besra_node *node, const besra_view *in,
                                 const besra_view *out) {
    besra_shape rows = out->shape;
    int64_t row[BESRA_MAX_RANK] = {0};
    rows.rank = DEPTH;
    do {
        double sums[BESRA_ATTENTION_DEEPEST] = {0};
        int64_t point = 0;
        for (int level = 0; level < besra_sampled_level_count(node); level++) {
            const besra_view *map = &in[1 + 2 * level], *places = map + 1;
            for (int64_t own = 0; own < places->shape.dims[3]; own++, point++) {
                double place[2];
                for (int i = 0; i < 2; i++) {
                    double given = besra_view_get(
                        places, (int64_t[]){row[IMAGE], row[TOKEN], row[HEAD], own, i});
                    place[i] = place_of(
                        node, in, (int64_t[]){row[IMAGE], row[TOKEN], row[HEAD], point, i}, given);
                }
                add_sample(map, row, place, weight_of(node, in, row, point), sums);
            }
        }
        store_row(out, row, sums, 1);
    } while (besra_index_next(&rows, row));
}

static void deformable_describe(const besra_node *node, char *text, size_t size) {
    const besra_deformable_attrs *attrs = node->attrs;
    snprintf(text, size, "%s%s", attrs->takes_logits ? " +softmax" : "",
             attrs->has_formula ? " +places" : "");
}

static uint64_t deformable_flops(const besra_node *node) {
    return 8 * (uint64_t)besra_shape_count(&node->output->shape) *
           (uint64_t)node->inputs[0]->shape.dims[3];
}

const besra_op besra_op_deformable_attention = {
    .name = "deformable_attention",
    .min_inputs = 3,
    .max_inputs = 1 + 2 * BESRA_MOST_SAMPLED_LEVELS + BESRA_PLACE_OPERANDS,
    .attrs_size = sizeof(besra_deformable_attrs),
    .infer = deformable_infer,
    .type = besra_real_type,
    .reference = deformable_reference,
    .describe = deformable_describe,
    .flops = deformable_flops,
    .takes_tensors = true,
    .row_inputs = 0xaa,
};
