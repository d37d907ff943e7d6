/* The shapes that every kernel is tried on. */
#include "support/kernel_case.h"

// clang-format off
#define MAP(n, c, h, w) {4, {n, c, h, w}}
#define WINDOW(size, stride, dilation, before, after) \
    {{size, stride, dilation, before, after}, {size, stride, dilation, before, after}}
#define SAME(size, stride) WINDOW(size, stride, 1, (size) / 2, (size) / 2)
#define CONV(of_filters, ...) .filters = (of_filters), .attrs.conv = {__VA_ARGS__}
#define NONE {BESRA_ACT_NONE}
#define LEAKY {BESRA_ACT_LEAKY, 0.1f}
#define RELU {BESRA_ACT_LEAKY, 0}
#define RELU6 {BESRA_ACT_CLAMP, 0, 6}
#define MISH {BESRA_ACT_MISH}
#define SWISH {BESRA_ACT_SWISH}
#define SIGMOID {BESRA_ACT_SIGMOID}
#define ACTIVATION(...) \
    {&besra_op_activation, MAP(2, 13, 3, 5), AS_SLICE, AS_SLICE, .attrs.activation = {__VA_ARGS__}, .range = 16}

#define ATTENTION(n, queries, keys, heads, depth, value_depth) \
    {&besra_op_attention, MAP(n, queries, heads, depth), AS_DENSE, AS_DENSE, .attrs.number = 0.3f, \
     .other_shapes = {MAP(n, keys, heads, depth), MAP(n, keys, heads, value_depth)}, .other = AS_DENSE, .range = 2, .input_count = 3}
#define MASKED_ATTENTION(n, queries, keys, heads, depth, ...) \
    {&besra_op_attention, MAP(n, queries, heads, depth), AS_DENSE, AS_DENSE, .attrs.number = 0.3f, .runs = ON_GPU, \
     .other_shapes = {MAP(n, keys, heads, depth), MAP(n, keys, heads, depth), __VA_ARGS__}, .other = AS_DENSE, .range = 2}
#define LAYER_NORM(n, rows, length) \
    {&besra_op_layer_norm, {3, {n, rows, length}}, AS_DENSE, AS_DENSE, .attrs.norm = {1e-5f}, \
     .other_shapes = {{1, {length}}, {1, {length}}}, .other = AS_CONSTANT}
#define DEFORMABLE(depth) \
    {&besra_op_deformable_attention, MAP(2, 7, 3, 11), AS_DENSE, AS_DENSE, .input_count = 5, .other = AS_DENSE, .range = 1.25f, \
     .other_shapes = {{5, {2, 6, 9, 3, depth}}, {5, {2, 7, 3, 8, 2}}, {5, {2, 3, 2, 3, depth}}, {5, {2, 7, 3, 3, 2}}}}

#define UNPRIOR(of_code) \
    {&besra_op_unprior, {3, {2, 37, 4}}, AS_DENSE, AS_DENSE, .attrs.code = (of_code), \
     .other_shapes = {{3, {1, 37, 4}}, {3, {1, 37, 4}}}, .other = AS_CONSTANT}
#define SAMPLE(flags) \
    {&besra_op_sample, MAP(2, 5, 7, 6), AS_SLICE, AS_MAP, .attrs.integer = (flags), \
     .other_shapes = {MAP(2, 4, 9, 2)}, .other = AS_DENSE, .range = 4}

#define INSTRUCTION(of_kind, ...) {.kind = BESRA_##of_kind, .operands = {__VA_ARGS__}}
#define INPUT(number) INSTRUCTION(INSTRUCTION_INPUT, number)

/* Each kind of instruction. Slots are used again, and an input is an output too. */
#define ARITHMETIC(...) \
    &(const besra_expression){.shape = __VA_ARGS__, .instruction_count = 16, .results = {12, 15, 1}, .instructions = { \
        INPUT(0), INPUT(1), INSTRUCTION(BINARY_MULTIPLY, 0, 1), {.kind = BESRA_INSTRUCTION_NUMBER, .number = 2.5f}, INPUT(2), \
        {.kind = BESRA_BINARY_ADD, .operands = {2, 4}, .activation = SWISH}, INSTRUCTION(BINARY_SUBTRACT, 3, 0), \
        INSTRUCTION(BINARY_DIVIDE, 5, 6), INPUT(3), INSTRUCTION(BINARY_LESS, 8, 0), INPUT(4), \
        {.kind = BESRA_INSTRUCTION_COPY, .operands = {10}, .activation = {BESRA_ACT_SIN}}, INSTRUCTION(INSTRUCTION_SELECT, 9, 7, 11), \
        {.kind = BESRA_INSTRUCTION_COPY, .operands = {5}, .activation = SIGMOID}, \
        {.kind = BESRA_INSTRUCTION_COPY, .operands = {13}, .activation = {BESRA_ACT_CLAMP, 0.5f, 0.7f}}, \
        {.kind = BESRA_INSTRUCTION_COPY, .operands = {14}, .activation = {BESRA_ACT_LOG}}}}

const case_spec case_specs[] = {
    {&besra_op_conv, MAP(1, 64, 13, 13), AS_MAP, AS_MAP, CONV(128, SAME(3, 1), 1, LEAKY)},
    {&besra_op_conv, MAP(2, 32, 19, 11), AS_SLICE, AS_SLICE, CONV(64, SAME(3, 2), 1, MISH)},
    {&besra_op_conv, MAP(3, 128, 7, 9), AS_SLICE, AS_MAP, CONV(255, SAME(1, 1), 1, NONE)},
    {&besra_op_conv, MAP(1, 1056, 5, 6), AS_MAP, AS_SLICE, CONV(72, SAME(1, 1), 1, SWISH), .has_residual = true},
    {&besra_op_conv, MAP(2, 64, 21, 17), AS_MAP, AS_MAP, CONV(64, SAME(1, 1), 1, MISH), .range = 32},
    {&besra_op_conv, MAP(2, 32, 14, 15), AS_MAP, AS_MAP, CONV(32, SAME(3, 1), 1, MISH, RELU), .has_residual = true, .other = AS_SLICE},
    {&besra_op_conv, MAP(2, 128, 9, 10), AS_SLICE, AS_SLICE, CONV(136, SAME(3, 2), 1, SWISH), .has_residual = true},
    {&besra_op_conv, MAP(1, 13, 10, 7), AS_SLICE, AS_SLICE, CONV(21, SAME(3, 1), 1, SIGMOID), .has_residual = true},
    {&besra_op_conv, MAP(2, 20, 9, 10), AS_MAP, AS_SLICE, CONV(43, SAME(3, 1), 1, NONE), .has_residual = true, .residual_channels = 21, .other = AS_SLICE, .has_slopes = true, .runs = ON_CPU_IN_FP32},
    {&besra_op_conv, MAP(1, 3, 9, 17), AS_IMAGE, AS_MAP, CONV(32, SAME(3, 2), 1, NONE), .has_slopes = true, .runs = ON_CPU_IN_FP32},
    {&besra_op_conv, MAP(1, 24, 5, 7), AS_MAP, AS_MAP, CONV(35, SAME(1, 1), 1, NONE, SWISH), .has_residual = true, .range = 64, .runs = ON_CPU_IN_FP32},
    {&besra_op_conv, MAP(2, 19, 9, 23), AS_SLICE, AS_SLICE, CONV(19, SAME(7, 1), 19, NONE, MISH), .has_residual = true, .residual_channels = 8, .has_slopes = true, .runs = ON_CPU_IN_FP32},
    {&besra_op_conv, MAP(1, 19, 8, 37), AS_MAP, AS_MAP, CONV(19, WINDOW(5, 2, 1, 1, 2), 19, RELU6)},
    {&besra_op_conv, MAP(1, 4, 9, 9), AS_MAP, AS_MAP, CONV(4, SAME(1, 1), 1, RELU6), .is_bare = true, .range = 8},
    {&besra_op_conv, MAP(5, 40, 1, 1), AS_MAP, AS_MAP, CONV(10, SAME(3, 1), 1, {BESRA_ACT_HARD_SWISH})},
    {&besra_op_conv, MAP(1, 64, 12, 13), AS_MAP, AS_MAP, CONV(24, WINDOW(3, 1, 3, 3, 3), 1, LEAKY)},
    {&besra_op_conv, MAP(1, 64, 11, 12), AS_MAP, AS_MAP, CONV(16, WINDOW(2, 2, 1, 0, 1), 1, LEAKY)},
    {&besra_op_conv, MAP(1, 24, 9, 14), AS_MAP, AS_MAP, CONV(40, {{1, 1, 1, 0, 0}, {7, 2, 1, 3, 2}}, 1, NONE)},
    {&besra_op_conv, MAP(1, 64, 9, 8), AS_MAP, AS_MAP, CONV(8, WINDOW(1, 2, 1, 2, 2), 1, NONE)},
    {&besra_op_conv, MAP(1, 8, 18, 18), AS_MAP, AS_MAP, CONV(8, SAME(15, 3), 1, NONE)},
    {&besra_op_conv, MAP(1, 2, 20, 20), AS_MAP, AS_MAP, CONV(3, SAME(17, 4), 1, NONE)},
    {&besra_op_conv, MAP(2, 64, 8, 7), AS_SLICE, AS_SLICE, CONV(64, SAME(3, 1), 16, LEAKY), .has_residual = true},
    {&besra_op_conv, MAP(1, 48, 6, 7), AS_MAP, AS_MAP, CONV(120, SAME(3, 2), 3, LEAKY)},
    {&besra_op_conv, MAP(1, 6, 6, 5), AS_MAP, AS_MAP, CONV(12, SAME(3, 1), 6, NONE)},
    {&besra_op_conv, MAP(1, 9, 6, 5), AS_UNALIGNED, AS_UNALIGNED, CONV(7, SAME(3, 1), 1, MISH), .has_residual = true, .other = AS_UNALIGNED},
    {&besra_op_conv, MAP(3, 40, 6, 9), AS_SLICE, AS_MAP, CONV(16, {{3, 1, 1, 0, 2}, {4, 1, 2, 4, 1}}, 1, NONE)},
    {&besra_op_conv, MAP(3, 16, 7, 8), AS_MAP, AS_MAP, CONV(8, WINDOW(3, 1, 1, 0, 0), 1, NONE)},
    /* More tiles than a GPU runs at once, so that blocks take several. */
    {&besra_op_conv, MAP(3, 16, 150, 131), AS_MAP, AS_MAP, CONV(8, SAME(3, 1), 1, LEAKY), .has_residual = true},
    {&besra_op_conv, MAP(2, 72, 120, 101), AS_MAP, AS_MAP, CONV(40, SAME(1, 1), 1, SWISH)},
    {&besra_op_conv, MAP(300, 320, 2, 2), AS_MAP, AS_MAP, CONV(8, SAME(3, 1), 1, NONE)},
    {&besra_op_conv, MAP(1, 256, 16, 24), AS_MAP, AS_MAP, CONV(24, SAME(3, 1), 1, MISH), .has_residual = true},
    /* First layers. */
    {&besra_op_conv, MAP(2, 3, 23, 31), AS_IMAGE, AS_MAP, CONV(32, SAME(3, 1), 1, MISH)},
    {&besra_op_conv, MAP(1, 3, 34, 26), AS_IMAGE, AS_SLICE, CONV(44, WINDOW(6, 2, 1, 2, 2), 1, SWISH)},
    {&besra_op_conv, MAP(3, 1, 15, 16), AS_IMAGE, AS_MAP, CONV(8, SAME(7, 2), 1, LEAKY)},
    {&besra_op_conv, MAP(1, 4, 9, 9), AS_IMAGE, AS_MAP, CONV(5, WINDOW(3, 1, 2, 2, 2), 1, NONE), .has_residual = true},
    /* Depthwise. */
    {&besra_op_conv, MAP(2, 24, 11, 13), AS_SLICE, AS_SLICE, CONV(24, SAME(3, 1), 24, LEAKY), .has_residual = true},
    {&besra_op_conv, MAP(1, 19, 11, 12), AS_MAP, AS_SLICE, CONV(19, SAME(3, 2), 19, RELU6)},
    {&besra_op_conv, MAP(1, 40, 7, 7), AS_MAP, AS_MAP, CONV(40, SAME(5, 1), 40, SWISH)},
    {&besra_op_conv, MAP(1, 8, 9, 8), AS_MAP, AS_MAP, CONV(8, WINDOW(4, 2, 2, 3, 2), 8, MISH), .is_bare = true},

    {&besra_op_pool, MAP(2, 24, 13, 11), AS_SLICE, AS_SLICE, .attrs.pool = {WINDOW(2, 2, 1, 0, 1), BESRA_POOL_MAX}},
    {&besra_op_pool, MAP(1, 13, 7, 9), AS_MAP, AS_SLICE, .attrs.pool = {SAME(5, 1), BESRA_POOL_MAX}},
    {&besra_op_pool, MAP(2, 16, 9, 8), AS_MAP, AS_MAP, .attrs.pool = {SAME(3, 2), BESRA_POOL_MAX}},
    {&besra_op_pool, MAP(1, 16, 4, 4), AS_MAP, AS_MAP, .attrs.pool = {SAME(13, 1), BESRA_POOL_MAX}},
    {&besra_op_pool, MAP(1, 3, 8, 8), AS_IMAGE, AS_MAP, .attrs.pool = {SAME(3, 2), BESRA_POOL_MAX}},
    {&besra_op_pool, MAP(2, 20, 9, 9), AS_MAP, AS_MAP, .attrs.pool = {WINDOW(9, 1, 1, 0, 0), BESRA_POOL_AVERAGE}},
    {&besra_op_pool, MAP(1, 5, 7, 6), AS_UNALIGNED, AS_MAP, .attrs.pool = {SAME(3, 2), BESRA_POOL_AVERAGE}},
    {&besra_op_upsample, MAP(2, 20, 5, 7), AS_SLICE, AS_SLICE, .attrs.upsample = {2, 2}},
    {&besra_op_upsample, MAP(1, 3, 4, 3), AS_IMAGE, AS_MAP, .attrs.upsample = {3, 1}},

    {&besra_op_copy, MAP(2, 21, 5, 4), AS_SLICE, AS_SLICE},
    {&besra_op_copy, MAP(2, 21, 5, 4), AS_MAP, AS_UNALIGNED},
    {&besra_op_copy, MAP(2, 6, 5, 4), AS_DENSE, AS_MAP},
    {&besra_op_copy, {6, {2, 3, 1, 4, 2, 5}}, AS_DENSE, AS_DENSE},
    {&besra_op_binary, MAP(2, 19, 4, 5), AS_SLICE, AS_SLICE, .attrs.binary = {BESRA_BINARY_ADD, LEAKY}},
    {&besra_op_binary, MAP(1, 16, 4, 5), AS_MAP, AS_MAP, .attrs.binary = {BESRA_BINARY_MULTIPLY, NONE}},
    {&besra_op_binary, MAP(2, 19, 4, 5), AS_MAP, AS_MAP, .attrs.binary = {BESRA_BINARY_MULTIPLY, SWISH}, .other_shapes = {MAP(2, 19, 1, 1)}},
    {&besra_op_binary, MAP(2, 8, 4, 5), AS_MAP, AS_MAP, .attrs.binary = {BESRA_BINARY_ADD, NONE}, .other_shapes = {MAP(1, 1, 4, 5)}, .other = AS_CONSTANT},
    ACTIVATION(BESRA_ACT_LEAKY, 0.1f),
    ACTIVATION(BESRA_ACT_CLAMP, -1, 1),
    ACTIVATION(BESRA_ACT_SIGMOID),
    ACTIVATION(BESRA_ACT_SWISH),
    ACTIVATION(BESRA_ACT_MISH),
    ACTIVATION(BESRA_ACT_TANH, 1),
    ACTIVATION(BESRA_ACT_ELU, 1.67f, 1.05f),
    ACTIVATION(BESRA_ACT_GELU_TANH),
    ACTIVATION(BESRA_ACT_HARD_MISH),
    ACTIVATION(BESRA_ACT_RAMP, 0.1f),
    ACTIVATION(BESRA_ACT_HARD_SWISH),
    {&besra_op_binary, MAP(2, 19, 4, 5), AS_MAP, AS_MAP, .attrs.binary = {BESRA_BINARY_SUBTRACT, NONE}},
    {&besra_op_binary, MAP(2, 19, 4, 5), AS_SLICE, AS_MAP, .attrs.binary = {BESRA_BINARY_SLOPE, NONE}, .other_shapes = {MAP(1, 19, 1, 1)}, .other = AS_CONSTANT},
    {&besra_op_binary, MAP(2, 1, 4, 5), AS_DENSE, AS_MAP, .attrs.binary = {BESRA_BINARY_MINIMUM, NONE}, .other_shapes = {MAP(2, 7, 1, 5)}},
    ACTIVATION(BESRA_ACT_HARD_SIGMOID, 0.2f, 0.5f),
    ACTIVATION(BESRA_ACT_SOFTPLUS),
    ACTIVATION(BESRA_ACT_FLOOR),
    {&besra_op_select, MAP(2, 5, 4, 3), AS_MAP, AS_SLICE, .range = 2},
    {&besra_op_reduce, MAP(2, 9, 3, 4), AS_SLICE, AS_DENSE, .attrs.along = {1, BESRA_REDUCE_FIRST_LARGEST}},
    {&besra_op_reduce, {2, {5, 70}}, AS_DENSE, AS_DENSE, .attrs.along = {1, BESRA_REDUCE_FIRST_LEAST}},
    {&besra_op_reduce, {3, {4, 3, 5}}, AS_DENSE, AS_DENSE, .attrs.along = {0, BESRA_BINARY_MULTIPLY}},
    {&besra_op_normalise, MAP(2, 9, 3, 4), AS_SLICE, AS_MAP, .attrs.along = {1, 0, 0.1f}},
    {&besra_op_deform, MAP(1, 6, 7, 6), AS_SLICE, AS_MAP, .attrs.deform = {WINDOW(2, 2, 2, 1, 0), 3}, .other_shapes = {MAP(1, 24, 3, 3)}, .input_count = 2, .range = 2},
    UNPRIOR(BESRA_SSD_CORNER),
    UNPRIOR(BESRA_SSD_CORNER_SIZE),
    UNPRIOR(BESRA_SSD_TF_CENTRE),
    SAMPLE(BESRA_SAMPLE_NEAREST),
    SAMPLE(BESRA_SAMPLE_BORDER | BESRA_SAMPLE_FROM_CENTRES),
    SAMPLE(BESRA_SAMPLE_REFLECTED),
    SAMPLE(BESRA_SAMPLE_REFLECTED | BESRA_SAMPLE_FROM_CENTRES),
    {&besra_op_softmax, {3, {2, 5, 71}}, AS_DENSE, AS_DENSE, .attrs.along = {2}, .range = 4},
    {&besra_op_softmax, MAP(2, 9, 3, 4), AS_SLICE, AS_SLICE, .attrs.along = {1, 1}, .range = 4},
    {&besra_op_normalise, {2, {3, 5000}}, AS_DENSE, AS_DENSE, .attrs.along = {1, 0, 1e-5f}},
    {&besra_op_reduce, MAP(2, 9, 40, 1), AS_MAP, AS_MAP, .attrs.along = {2, BESRA_REDUCE_MEAN}},
    {&besra_op_reduce, {2, {3, 4500}}, AS_DENSE, AS_DENSE, .attrs.along = {1, BESRA_BINARY_MAXIMUM}},
    {&besra_op_gather, MAP(2, 9, 5, 3), AS_MAP, AS_SLICE, .attrs.along = {2}, .other_shapes = {MAP(1, 1, 7, 1)}},
    {&besra_op_matmul, {3, {2, 5, 17}}, AS_DENSE, AS_DENSE, .other_shapes = {{3, {1, 17, 6}}}, .other = AS_DENSE},
    {&besra_op_resample, MAP(2, 20, 4, 5), AS_SLICE, AS_SLICE, .other_shapes = {{3, {7, 2, 2}}, {3, {3, 4, 2}}}},
    {&besra_op_deform, MAP(2, 8, 5, 6), AS_MAP, AS_MAP, .attrs.deform = {SAME(3, 1), 2}, .other_shapes = {MAP(2, 36, 5, 6), MAP(2, 18, 5, 6)}},
    {&besra_op_unprior, {3, {3, 700, 4}}, AS_DENSE, AS_DENSE, .attrs.code = BESRA_SSD_CENTRE_SIZE, .other_shapes = {{3, {1, 700, 4}}, {3, {1, 1, 4}}}, .other = AS_CONSTANT},
    {&besra_op_sample, MAP(2, 5, 7, 6), AS_MAP, AS_MAP, .other_shapes = {MAP(2, 4, 9, 2)}, .other = AS_DENSE, .range = 1.25f},
    {&besra_op_binary, {3, {2, 37, 64}}, AS_DENSE, AS_DENSE, .attrs.binary = {BESRA_BINARY_ADD, NONE}, .other_shapes = {{3, {1, 37, 64}}}, .other = AS_CONSTANT},
    {&besra_op_binary, {3, {2, 37, 24}}, AS_DENSE, AS_DENSE, .attrs.binary = {BESRA_BINARY_MULTIPLY, SWISH}, .other_shapes = {{3, {2, 37, 1}}}, .other = AS_DENSE},
    {&besra_op_copy, {3, {2, 5, 16}}, AS_DENSE, AS_DENSE},
    {&besra_op_copy, MAP(2, 36, 5, 3), AS_MAP, AS_SLICE},
    {&besra_op_activation, {2, {7, 40}}, AS_DENSE, AS_DENSE, .attrs.activation = {BESRA_ACT_GELU}, .range = 8},
    ACTIVATION(BESRA_ACT_GELU),

    ATTENTION(2, 70, 150, 3, 32, 32),
    ATTENTION(1, 33, 9, 2, 16, 24),
    ATTENTION(1, 17, 97, 2, 32, 64),
    ATTENTION(1, 40, 300, 1, 64, 64),
    ATTENTION(1, 1, 1, 2, 5, 128),
    LAYER_NORM(2, 9, 256),
    LAYER_NORM(1, 5, 37),
    LAYER_NORM(1, 3, 1544),
    DEFORMABLE(32),
    DEFORMABLE(48),
    DEFORMABLE(5),
    {&besra_op_top_k, {2, {2, 1500}}, AS_DENSE, AS_DENSE, .attrs.integer = 100},
    {&besra_op_top_k, {3, {2, 9, 33}}, AS_DENSE, AS_DENSE, .attrs.integer = 33},

    /* Ragged chunks of channels and panels of filters; rows with an inside; padding on one side. */
    {&besra_op_conv, MAP(1, 100, 21, 30), AS_SLICE, AS_SLICE, CONV(77, WINDOW(3, 2, 1, 0, 1), 1, RELU)},
    {&besra_op_conv, MAP(1, 70, 9, 23), AS_MAP, AS_MAP, CONV(96, WINDOW(3, 1, 1, 0, 0), 1, RELU6), .range = 8},
    {&besra_op_conv, MAP(2, 3, 41, 10), AS_IMAGE, AS_MAP, CONV(144, {{2, 3, 1, 3, 0}, {3, 1, 1, 4, 1}}, 1, LEAKY)},
    {&besra_op_conv, MAP(1, 58, 5, 27), AS_SLICE, AS_SLICE, CONV(58, SAME(3, 1), 58, RELU)},
    {&besra_op_conv, MAP(2, 32, 6, 45), AS_MAP, AS_MAP, CONV(32, WINDOW(3, 2, 1, 0, 1), 32, NONE)},
    {&besra_op_conv, MAP(1, 24, 6, 25), AS_MAP, AS_MAP, CONV(24, SAME(5, 1), 24, LEAKY)},

    /* Strips that pass the map's edges, and channels in several groups. */
    {&besra_op_conv, MAP(2, 140, 13, 23), AS_SLICE, AS_SLICE, CONV(140, SAME(7, 1), 140, SWISH, RELU), .has_residual = true, .other = AS_SLICE},
    {&besra_op_conv, MAP(2, 21, 3, 2), AS_MAP, AS_SLICE, CONV(21, SAME(7, 1), 21, NONE)},
    {&besra_op_conv, MAP(2, 27, 14, 19), AS_SLICE, AS_SLICE, CONV(27, WINDOW(5, 2, 1, 1, 2), 27, MISH), .has_residual = true},
    {&besra_op_conv, MAP(3, 264, 9, 11), AS_MAP, AS_MAP, CONV(264, WINDOW(3, 1, 1, 0, 0), 264, NONE)},
    {&besra_op_conv, MAP(2, 64, 1, 37), AS_MAP, AS_MAP, CONV(72, SAME(1, 1), 1, {BESRA_ACT_GELU}), .range = 4, .runs = ON_GPU_IN_FP16},
    {&besra_op_conv, MAP(1, 16, 6, 7), AS_MAP, AS_MAP, CONV(16, SAME(3, 1), 16, {BESRA_ACT_GELU_TANH}), .has_residual = true, .runs = ON_GPU_IN_FP16},

    ATTENTION(2, 290, 64, 2, 16, 16),
    ATTENTION(1, 50, 129, 1, 72, 96),
    /* Scores that grow by more than a lazy rescaling allows. */
    {&besra_op_attention, MAP(1, 45, 2, 16), AS_DENSE, AS_DENSE, .attrs.number = 0.3f, .input_count = 3,
     .other_shapes = {MAP(1, 200, 2, 16), MAP(1, 200, 2, 16)}, .other = AS_DENSE, .range = 8},
    MASKED_ATTENTION(2, 49, 75, 3, 32, MAP(1, 49, 3, 75)),
    MASKED_ATTENTION(3, 20, 130, 2, 24, MAP(3, 1, 1, 130)),
    LAYER_NORM(2, 7, 384),
    LAYER_NORM(1, 35, 24),
    LAYER_NORM(1, 3, 1016),
    {&besra_op_layer_norm, {3, {2, 5, 128}}, AS_DENSE, AS_DENSE, .attrs.norm = {1e-5f, SWISH}, .other_shapes = {{1, {128}}, {1, {128}}}, .other = AS_CONSTANT, .runs = ON_GPU},
    DEFORMABLE(16),
    /* With its softmax and its places, and more points than a warp has threads. */
    {&besra_op_deformable_attention, MAP(2, 7, 3, 37), AS_DENSE, AS_DENSE, .attrs.deformable = {true, true, 0.5f, 0.75f, -0.25f},
     .input_count = 8, .other = AS_DENSE, .range = 1.25f, .runs = ON_GPU,
     .other_shapes = {{5, {2, 6, 9, 3, 16}}, {5, {2, 7, 3, 30, 2}}, {5, {2, 3, 1, 3, 16}}, {5, {2, 7, 3, 7, 2}},
                      {5, {1, 1, 1, 37, 1}}, {5, {2, 7, 1, 1, 2}}, {5, {2, 7, 1, 1, 2}}}},
    /* More stages of keys than a pipeline holds, and a last block with fewer queries. */
    ATTENTION(1, 150, 730, 2, 64, 64),
    {&besra_op_top_k, {2, {2, 8400}}, AS_DENSE, AS_DENSE, .attrs.integer = 300},
    {&besra_op_top_k, {2, {1, 3000}}, AS_DENSE, AS_DENSE, .attrs.integer = 2048},
    {&besra_op_top_k, {2, {3, 700}}, AS_DENSE, AS_DENSE, .attrs.integer = 5, .range = 1e-7f},
    {&besra_op_expression, {3, {3, 37, 24}}, AS_DENSE, .attrs.expression = ARITHMETIC({3, {3, 37, 24}}), .input_count = 5, .output_count = 3,
     .other = AS_DENSE, .other_shapes = {{3, {3, 37, 24}}, {3, {3, 37, 1}}, {3, {1, 1, 24}}, {3, {3, 1, 24}}}, .runs = ON_GPU},
    {&besra_op_expression, {5, {2, 5, 3, 7, 2}}, AS_DENSE, .attrs.expression = ARITHMETIC({5, {2, 5, 3, 7, 2}}), .input_count = 5, .output_count = 3,
     .other = AS_CONSTANT, .other_shapes = {{5, {2, 5, 1, 1, 2}}, {5, {1, 1, 1, 7, 1}}, {5, {2, 1, 3, 1, 2}}}, .runs = ON_GPU},
    {&besra_op_matmul, {2, {70, 33}}, AS_DENSE, AS_DENSE, .other_shapes = {{2, {33, 1}}}, .other = AS_CONSTANT},
    {&besra_op_reduce, {3, {2, 41, 91}}, AS_DENSE, AS_DENSE, .attrs.along = {2, BESRA_BINARY_MAXIMUM}},
    {&besra_op_reduce, MAP(2, 4, 5, 3), AS_SLICE, AS_MAP, .attrs.along = {1, BESRA_REDUCE_MEAN}},
    {&besra_op_softmax, MAP(2, 12, 9, 5), AS_SLICE, AS_DENSE, .attrs.along = {1}, .range = 8},
    {&besra_op_top_k, {2, {70, 33}}, AS_DENSE, AS_DENSE, .attrs.integer = 4},

    /* INT8. */
    {&besra_op_conv, MAP(1, 512, 9, 10), AS_MAP, AS_MAP, CONV(72, SAME(3, 1), 1, NONE), .int8 = INT8_IN | SMALL_SUMS},
    {&besra_op_conv, MAP(2, 51, 19, 11), AS_SLICE, AS_SLICE, CONV(261, SAME(3, 2), 1, NONE), .int8 = INT8_IN | SMALL_SUMS},
    {&besra_op_conv, MAP(2, 1056, 5, 6), AS_MAP, AS_MAP, CONV(255, SAME(1, 1), 1, NONE), .int8 = INT8_IN},
    {&besra_op_conv, MAP(2, 256, 14, 15), AS_MAP, AS_SLICE, CONV(40, SAME(3, 1), 1, MISH), .has_residual = true, .other = AS_SLICE, .int8 = INT8_IN | INT8_OUT | INT8_RESIDUAL},
    {&besra_op_conv, MAP(1, 160, 9, 7), AS_SLICE, AS_SLICE, CONV(133, SAME(1, 1), 1, SWISH, RELU), .has_residual = true, .int8 = INT8_IN | INT8_OUT},
    {&besra_op_conv, MAP(3, 16, 150, 131), AS_MAP, AS_MAP, CONV(8, SAME(3, 1), 1, LEAKY), .has_residual = true, .int8 = INT8_IN | INT8_RESIDUAL},
    {&besra_op_conv, MAP(2, 3, 23, 31), AS_IMAGE, AS_SLICE, CONV(44, SAME(3, 1), 1, MISH), .int8 = INT8_OUT},
    {&besra_op_pool, MAP(2, 40, 7, 9), AS_SLICE, AS_SLICE, .attrs.pool = {SAME(5, 2), BESRA_POOL_MAX}, .int8 = INT8_IN | INT8_OUT},
    {&besra_op_upsample, MAP(2, 20, 5, 7), AS_SLICE, AS_SLICE, .attrs.upsample = {2, 2}, .int8 = INT8_IN | INT8_OUT},
    {&besra_op_quantise, MAP(2, 21, 5, 7), AS_SLICE, AS_SLICE, .range = 2, .int8 = INT8_OUT},
    /* With zero points: first layers, odd windows, depthwise layers, and real inputs. */
    {&besra_op_conv, MAP(2, 3, 23, 31), AS_IMAGE, AS_MAP, CONV(8, SAME(3, 2), 1, SWISH), .int8 = GENERAL | INT8_OUT},
    {&besra_op_conv, MAP(1, 3, 20, 70), AS_IMAGE, AS_SLICE, CONV(24, WINDOW(6, 2, 1, 2, 2), 1, NONE), .range = 2, .int8 = GENERAL | SMALL_SUMS},
    {&besra_op_conv, MAP(2, 16, 21, 37), AS_SLICE, AS_SLICE, CONV(41, SAME(3, 1), 1, NONE), .int8 = GENERAL | INT8_IN},
    {&besra_op_conv, MAP(2, 75, 13, 11), AS_SLICE, AS_SLICE, CONV(53, SAME(3, 1), 1, SWISH), .has_residual = true, .other = AS_SLICE, .int8 = GENERAL | INT8_IN | INT8_OUT | INT8_RESIDUAL},
    {&besra_op_conv, MAP(1, 40, 12, 9), AS_SLICE, AS_MAP, CONV(24, WINDOW(3, 1, 1, 0, 2), 1, RELU6), .range = 2, .int8 = GENERAL | INT8_OUT},
    {&besra_op_conv, MAP(1, 21, 9, 163), AS_MAP, AS_MAP, CONV(9, WINDOW(3, 1, 1, 0, 0), 1, NONE), .int8 = GENERAL | INT8_IN},
    {&besra_op_conv, MAP(1, 256, 7, 6), AS_MAP, AS_MAP, CONV(17, WINDOW(3, 2, 1, 0, 1), 1, NONE), .int8 = GENERAL | INT8_IN},
    {&besra_op_conv, MAP(2, 10, 17, 19), AS_MAP, AS_MAP, CONV(20, WINDOW(3, 3, 2, 5, 4), 1, NONE), .int8 = GENERAL | INT8_IN},
    {&besra_op_conv, MAP(2, 24, 11, 14), AS_MAP, AS_MAP, CONV(20, WINDOW(1, 2, 1, 0, 0), 1, SIGMOID), .int8 = GENERAL | INT8_IN},
    {&besra_op_conv, MAP(3, 58, 1, 77), AS_SLICE, AS_SLICE, CONV(58, SAME(1, 1), 1, LEAKY), .range = 2, .int8 = GENERAL | INT8_OUT},
    {&besra_op_conv, MAP(2, 128, 9, 37), AS_SLICE, AS_SLICE, CONV(128, SAME(3, 1), 128, NONE), .int8 = GENERAL | INT8_IN | SMALL_SUMS},
    {&besra_op_conv, MAP(2, 21, 39, 10), AS_MAP, AS_SLICE, CONV(21, WINDOW(3, 2, 1, 0, 1), 21, RELU6), .int8 = GENERAL | INT8_IN | INT8_OUT},
    {&besra_op_conv, MAP(1, 40, 9, 11), AS_SLICE, AS_MAP, CONV(40, SAME(7, 1), 40, SWISH), .has_residual = true, .range = 2, .int8 = GENERAL | INT8_OUT},
    {&besra_op_conv, MAP(1, 8, 13, 12), AS_MAP, AS_MAP, CONV(8, WINDOW(2, 4, 2, 3, 3), 8, NONE), .int8 = GENERAL | INT8_IN},
    {&besra_op_pool, MAP(1, 85, 6, 9), AS_SLICE, AS_SLICE, .attrs.pool = {SAME(3, 1), BESRA_POOL_MAX}, .int8 = GENERAL | INT8_IN | INT8_OUT},
    {&besra_op_copy, MAP(2, 85, 5, 7), AS_UNALIGNED, AS_UNALIGNED, .int8 = GENERAL | INT8_IN | INT8_OUT},
    {&besra_op_quantise, MAP(2, 21, 5, 7), AS_SLICE, AS_SLICE, .range = 2, .int8 = GENERAL | INT8_OUT},
    /* Each way in which a NaN can meet INT8. */
    {&besra_op_conv, MAP(3, 3, 13, 9), AS_IMAGE, AS_MAP, CONV(12, SAME(3, 1), 1, NONE), .int8 = GENERAL, .has_nan = true},
    {&besra_op_conv, MAP(3, 20, 5, 7), AS_MAP, AS_MAP, CONV(20, SAME(3, 1), 20, NONE), .int8 = GENERAL, .has_nan = true},
    {&besra_op_quantise, MAP(3, 21, 5, 7), AS_SLICE, AS_SLICE, .int8 = INT8_OUT, .has_nan = true},
    {&besra_op_conv, MAP(3, 3, 13, 9), AS_IMAGE, AS_MAP, CONV(28, SAME(3, 1), 1, MISH), .int8 = INT8_OUT, .has_nan = true},
    {&besra_op_conv, MAP(3, 256, 5, 7), AS_MAP, AS_MAP, CONV(37, SAME(3, 1), 1, SWISH, RELU), .has_residual = true, .int8 = INT8_IN | INT8_OUT, .has_nan = true},
};
// clang-format on

const size_t case_spec_count = BESRA_COUNT(case_specs);
