/* ONNX's Attention, spelled out as exporters spell it, so that the same pass fuses both. */
#include "import/onnx/ops.h"

enum { QUERIES, KEYS, VALUES, MASK, FIRST_CACHE_INPUT };
enum { BATCH_AXIS, HEAD_AXIS, TOKEN_AXIS, DEPTH_AXIS };

/* As [B, heads, tokens, depth]. An input of three axes has its heads in an attribute. */
static besra_value *in_heads(onnx_translator *t, int input, const char *attribute) {
    besra_value *x = onnx_real_input(t, input, 3);
    int64_t heads = besra_attr_int(&t->attrs, attribute, 0);
    if (x->shape.rank == 4) return x;
    const int64_t *dims = x->shape.dims;
    BESRA_EXPECT(
        t->b, x->shape.rank == 3 && heads >= 1 && dims[2] % heads == 0,
        "its input %d is %s; expected four axes, or three and a `%s` that divides the last", input,
        besra_shape_format(&x->shape).text, attribute);
    x = besra_build_reshape(t->b, x, (besra_shape){4, {dims[0], dims[1], heads, dims[2] / heads}});
    return besra_build_move_axis(t->b, x, 2, HEAD_AXIS);
}

/* In grouped-query attention, neighbouring heads of queries share a head of keys and values. */
static besra_value *repeat_heads(onnx_translator *t, besra_value *x, int64_t heads) {
    const int64_t *dims = x->shape.dims;
    int64_t own = dims[HEAD_AXIS];
    BESRA_EXPECT(t->b, own >= 1 && heads % own == 0, "has %lld heads of queries and %lld of keys",
                 (long long)heads, (long long)own);
    if (own == heads) return x;
    besra_value *grouped =
        besra_build_reshape(t->b, x, (besra_shape){5, {dims[0], own, 1, dims[2], dims[3]}});
    grouped = besra_build_broadcast(
        t->b, grouped, (besra_shape){5, {dims[0], own, heads / own, dims[2], dims[3]}});
    return besra_build_reshape(t->b, grouped, (besra_shape){4, {dims[0], heads, dims[2], dims[3]}});
}

static besra_value *causal_bias(besra_builder *b, int64_t queries, int64_t keys) {
    float *terms;
    besra_value *bias = besra_build_blank(b, BESRA_F32, (besra_shape){2, {queries, keys}}, &terms);
    for (int64_t query = 0; query < queries; query++)
        for (int64_t key = query + 1; key < keys; key++) terms[query * keys + key] = -INFINITY;
    return bias;
}

/* What the mask and `is_causal` add to the logits, or NULL. */
static besra_value *bias_of(onnx_translator *t, int64_t queries, int64_t keys) {
    besra_builder *b = t->b;
    besra_value *bias = onnx_optional(t, MASK);
    BESRA_SUPPORT(b, !bias || (bias->shape.rank && bias->shape.dims[bias->shape.rank - 1] == keys),
                  "its mask does not have a column for each of its %lld keys", (long long)keys);
    if (bias && bias->type == BESRA_BOOL)
        bias = besra_build_select(b, bias, besra_build_scalar(b, BESRA_F32, 0),
                                  besra_build_scalar(b, BESRA_F32, -INFINITY));
    if (bias) bias = besra_build_cast(b, bias, BESRA_F32);
    if (!besra_attr_int(&t->attrs, "is_causal", 0)) return bias;
    besra_value *causal = causal_bias(b, queries, keys);
    return bias ? besra_build_binary(b, BESRA_BINARY_ADD, bias, causal) : causal;
}

/* A query that may see no key gives zeros, not the NaN of its softmax. */
static besra_value *zero_blind_queries(besra_builder *b, besra_value *y, besra_value *bias) {
    besra_value *best = besra_build_reduce(b, bias, BESRA_BINARY_MAXIMUM, bias->shape.rank - 1);
    besra_value *is_blind = besra_build_with(b, BESRA_BINARY_EQUAL, best, -INFINITY);
    size_t count = (size_t)besra_shape_count(&is_blind->shape);
    if (is_blind->constant && !memchr(is_blind->constant, true, count)) return y;
    return besra_build_select(b, is_blind, besra_build_scalar(b, BESRA_F32, 0), y);
}

static void attention(onnx_translator *t) {
    besra_builder *b = t->b;
    for (int i = FIRST_CACHE_INPUT; i < t->node->input_count; i++)
        BESRA_SUPPORT(b, !onnx_optional(t, i), "has a cache of keys and values, as for language");
    BESRA_SUPPORT(b, besra_attr_real(&t->attrs, "softcap", 0) == 0,
                  "has a `softcap`; expected none");
    besra_attr(&t->attrs, "softmax_precision");     /* A softmax is always FP32 here. */
    besra_attr(&t->attrs, "qk_matmul_output_mode"); /* It concerns an output that is refused. */
    besra_value *queries = in_heads(t, QUERIES, "q_num_heads");
    const int64_t *dims = queries->shape.dims;
    besra_value *keys = repeat_heads(t, in_heads(t, KEYS, "kv_num_heads"), dims[HEAD_AXIS]);
    besra_value *values = repeat_heads(t, in_heads(t, VALUES, "kv_num_heads"), dims[HEAD_AXIS]);
    float scale = besra_attr_real(&t->attrs, "scale", 1 / sqrtf((float)dims[DEPTH_AXIS]));

    besra_value *logits = BESRA_BUILD(b, matmul, NULL, queries,
                                      besra_build_move_axis(b, keys, DEPTH_AXIS, TOKEN_AXIS));
    logits = besra_build_with(b, BESRA_BINARY_MULTIPLY, logits, scale);
    besra_value *bias = bias_of(t, dims[TOKEN_AXIS], keys->shape.dims[TOKEN_AXIS]);
    if (bias) logits = besra_build_binary(b, BESRA_BINARY_ADD, logits, bias);
    besra_value *weights = BESRA_BUILD(b, softmax, &(besra_along_attrs){3}, logits);
    besra_value *y = BESRA_BUILD(b, matmul, NULL, weights, values);
    if (bias) y = zero_blind_queries(b, y, bias);
    if (onnx_input(t, QUERIES)->shape.rank == 3) {
        besra_shape joined = {
            3,
            {dims[BATCH_AXIS], dims[TOKEN_AXIS], dims[HEAD_AXIS] * values->shape.dims[DEPTH_AXIS]}};
        y = besra_build_reshape(b, besra_build_move_axis(b, y, HEAD_AXIS, 2), joined);
    }
    onnx_give(t, 0, y);
}

const onnx_operator onnx_attention_operators[] = {
    {"Attention", attention, .limits = "No cache and no softcap; only its first output"},
    {0},
};
