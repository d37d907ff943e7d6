/* DETR: a backbone, an encoder over its last map, and a decoder of learned queries. A picture fills
 * the whole input, so nothing is masked. */
#include "import/transformers/network.h"

typedef struct {
    network *n;
    const char *layer;
    int heads;
} block;

/* The sines and cosines of each place along one side, as [side, count]. */
static const float *side_positions(besra_builder *b, int64_t side, int64_t count) {
    float *values = BESRA_BUILD_NEW(b, float, side *count);
    for (int64_t c = 0; c < count; c++) {
        double period = pow(10000, (double)(c - c % 2) / (double)count);
        double turn = 2 * M_PI / ((double)side + 1e-6) / period;
        for (int64_t at = 0; at < side; at++) {
            double angle = (double)(at + 1) * turn;
            values[at * count + c] = (float)(c % 2 ? cos(angle) : sin(angle));
        }
    }
    return values;
}

/* Where each cell lies: its row's sines and cosines, and then its column's. */
static besra_value *sine_positions(besra_builder *b, int64_t height, int64_t width, int64_t depth) {
    float *values;
    besra_value *positions =
        besra_build_blank(b, BESRA_F32, (besra_shape){3, {1, height * width, depth}}, &values);
    int64_t half = depth / 2;
    size_t half_size = (size_t)half * sizeof *values;
    const float *rows = side_positions(b, height, half);
    const float *columns = side_positions(b, width, half);
    for (int64_t y = 0; y < height; y++) {
        for (int64_t x = 0; x < width; x++, values += depth) {
            memcpy(values, rows + y * half, half_size);
            memcpy(values + half, columns + x * half, half_size);
        }
    }
    return positions;
}

static besra_value *sum(const block *in, besra_value *x, besra_value *y) {
    return besra_build_binary(in->n->b, BESRA_BINARY_ADD, x, y);
}

/* The library has renamed some layers, and saves either name. */
static besra_value *linear(const block *in, const char *part, const char *name,
                           const char *later_name, besra_value *x) {
    const char *layer = network_name(in->n, "%s.%s%s", in->layer, part, name);
    if (later_name && !network_has(in->n, layer))
        layer = network_name(in->n, "%s.%s%s", in->layer, part, later_name);
    return network_linear(in->n, layer, x);
}

static besra_value *in_heads(const block *in, besra_value *x, int64_t batch, int64_t depth) {
    const int64_t *dims = x->shape.dims;
    if (dims[2] != depth || depth % in->heads != 0 || depth / in->heads > BESRA_ATTENTION_DEEPEST)
        BESRA_BUILD_FAIL(
            in->n->b, BESRA_ERR_UNSUPPORTED,
            "%s has %d heads for %lld channels; expected at most %d for each, and none left over",
            in->layer, in->heads, (long long)dims[2], BESRA_ATTENTION_DEEPEST);
    x = besra_build_broadcast(in->n->b, x, (besra_shape){3, {batch, dims[1], depth}});
    return besra_build_reshape(in->n->b, x,
                               (besra_shape){4, {batch, dims[1], in->heads, depth / in->heads}});
}

/* x plus what its queries find, normalised. */
static besra_value *attend(const block *in, const char *part, besra_value *x, besra_value *asking,
                           besra_value *keys, besra_value *values) {
    besra_builder *b = in->n->b;
    int64_t batch = values->shape.dims[0], depth = x->shape.dims[2];
    besra_value *queries = in_heads(in, linear(in, part, ".q_proj", NULL, asking), batch, depth);
    keys = in_heads(in, linear(in, part, ".k_proj", NULL, keys), batch, depth);
    values = in_heads(in, linear(in, part, ".v_proj", NULL, values), batch, depth);
    b->name = network_name(in->n, "%s.%s", in->layer, part);
    besra_value *found = BESRA_BUILD(
        b, attention, &(float){1 / sqrtf((float)queries->shape.dims[3])}, queries, keys, values);
    found = besra_build_reshape(b, found, (besra_shape){3, {batch, asking->shape.dims[1], depth}});
    return network_layer_norm(in->n, network_name(in->n, "%s.%s_layer_norm", in->layer, part),
                              sum(in, linear(in, part, ".out_proj", ".o_proj", found), x));
}

static besra_value *feed_forward(const block *in, besra_value *x) {
    besra_activation activation =
        network_activation(in->n, in->n->configs->model, "activation_function");
    besra_value *wide =
        besra_build_activate(in->n->b, linear(in, "", "fc1", "mlp.fc1", x), activation);
    return network_layer_norm(in->n, network_name(in->n, "%s.final_layer_norm", in->layer),
                              sum(in, linear(in, "", "fc2", "mlp.fc2", wide), x));
}

static besra_value *encode(network *n, besra_value *x, besra_value *positions) {
    block in = {n, .heads = network_count(n, n->configs->model, "encoder_attention_heads", 8)};
    for (int i = 0; i < network_count(n, n->configs->model, "encoder_layers", 6); i++) {
        in.layer = network_name(n, "model.encoder.layers.%d", i);
        besra_value *placed = sum(&in, x, positions);
        x = feed_forward(&in, attend(&in, "self_attn", x, placed, placed, x));
    }
    return x;
}

static besra_value *decode(network *n, besra_value *memory, besra_value *positions) {
    block in = {n, .heads = network_count(n, n->configs->model, "decoder_attention_heads", 8)};
    besra_value *queries = besra_build_rank(
        n->b, network_tensor(n, "model.query_position_embeddings", "weight", 2, 0), 3);
    besra_value *placed_memory = sum(&in, memory, positions);
    /* Every query starts as zeros. So in the first layer they all have the same value, and find it
     * whatever they attend to: one row stands for them all. */
    float *zeros;
    besra_value *x =
        besra_build_blank(n->b, BESRA_F32, (besra_shape){3, {1, 1, memory->shape.dims[2]}}, &zeros);
    for (int i = 0; i < network_count(n, n->configs->model, "decoder_layers", 6); i++) {
        in.layer = network_name(n, "model.decoder.layers.%d", i);
        besra_value *placed = i ? sum(&in, x, queries) : x;
        x = attend(&in, "self_attn", x, placed, placed, x);
        x = feed_forward(
            &in, attend(&in, "encoder_attn", x, sum(&in, x, queries), placed_memory, memory));
    }
    return network_layer_norm(n, "model.decoder.layernorm", x);
}

void network_detr(network *n, besra_value *pixels, besra_value **outputs) {
    besra_builder *b = n->b;
    network_choice(n, n->configs->model, "position_embedding_type", "sine");
    besra_value *map =
        network_conv(n, "model.input_projection", NULL, network_resnet(n, pixels), 1, 1);
    const int64_t *dims = map->shape.dims;
    if (dims[1] % 4 != 0)
        BESRA_BUILD_FAIL(b, BESRA_ERR_MALFORMED, "has %lld channels; expected a multiple of 4",
                         (long long)dims[1]);
    besra_value *positions = sine_positions(b, dims[2], dims[3], dims[1]);
    besra_value *x = besra_build_reshape(b, besra_build_move_axis(b, map, BESRA_AXIS_C, 3),
                                         (besra_shape){3, {dims[0], dims[2] * dims[3], dims[1]}});
    x = decode(n, encode(n, x, positions), positions);
    outputs[0] = network_linear(n, "class_labels_classifier", x);
    for (int i = 0; i < 3; i++) {
        x = network_linear(n, network_name(n, "bbox_predictor.layers.%d", i), x);
        x = besra_build_activate(b, x,
                                 (besra_activation){i < 2 ? BESRA_ACT_LEAKY : BESRA_ACT_SIGMOID});
    }
    outputs[1] = x;
}
