#include "import/tflite/operators.h"

#include <stdio.h>

#include "import/tensorflow/source.h"

enum { CODE_OLD_BUILTIN, CODE_CUSTOM_NAME, CODE_BUILTIN = 3 };
enum { CUSTOM = 32 };

/* The schema's BuiltinOperator, in the order of its numbers. */
/* clang-format off */
static const char *const builtins[] = {
    "ADD", "AVERAGE_POOL_2D", "CONCATENATION", "CONV_2D", "DEPTHWISE_CONV_2D", "DEPTH_TO_SPACE",
    "DEQUANTIZE", "EMBEDDING_LOOKUP", "FLOOR", "FULLY_CONNECTED", "HASHTABLE_LOOKUP",
    "L2_NORMALIZATION", "L2_POOL_2D", "LOCAL_RESPONSE_NORMALIZATION", "LOGISTIC", "LSH_PROJECTION",
    "LSTM", "MAX_POOL_2D", "MUL", "RELU", "RELU_N1_TO_1", "RELU6", "RESHAPE", "RESIZE_BILINEAR",
    "RNN", "SOFTMAX", "SPACE_TO_DEPTH", "SVDF", "TANH", "CONCAT_EMBEDDINGS", "SKIP_GRAM", "CALL",
    "CUSTOM", "EMBEDDING_LOOKUP_SPARSE", "PAD", "UNIDIRECTIONAL_SEQUENCE_RNN", "GATHER",
    "BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND", "TRANSPOSE", "MEAN", "SUB", "DIV", "SQUEEZE",
    "UNIDIRECTIONAL_SEQUENCE_LSTM", "STRIDED_SLICE", "BIDIRECTIONAL_SEQUENCE_RNN", "EXP", "TOPK_V2",
    "SPLIT", "LOG_SOFTMAX", "DELEGATE", "BIDIRECTIONAL_SEQUENCE_LSTM", "CAST", "PRELU", "MAXIMUM",
    "ARG_MAX", "MINIMUM", "LESS", "NEG", "PADV2", "GREATER", "GREATER_EQUAL", "LESS_EQUAL",
    "SELECT", "SLICE", "SIN", "TRANSPOSE_CONV", "SPARSE_TO_DENSE", "TILE", "EXPAND_DIMS", "EQUAL",
    "NOT_EQUAL", "LOG", "SUM", "SQRT", "RSQRT", "SHAPE", "POW", "ARG_MIN", "FAKE_QUANT",
    "REDUCE_PROD", "REDUCE_MAX", "PACK", "LOGICAL_OR", "ONE_HOT", "LOGICAL_AND", "LOGICAL_NOT",
    "UNPACK", "REDUCE_MIN", "FLOOR_DIV", "REDUCE_ANY", "SQUARE", "ZEROS_LIKE", "FILL", "FLOOR_MOD",
    "RANGE", "RESIZE_NEAREST_NEIGHBOR", "LEAKY_RELU", "SQUARED_DIFFERENCE", "MIRROR_PAD", "ABS",
    "SPLIT_V", "UNIQUE", "CEIL", "REVERSE_V2", "ADD_N", "GATHER_ND", "COS", "WHERE", "RANK", "ELU",
    "REVERSE_SEQUENCE", "MATRIX_DIAG", "QUANTIZE", "MATRIX_SET_DIAG", "ROUND", "HARD_SWISH", "IF",
    "WHILE", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "SCATTER_ND", "SELECT_V2",
    "DENSIFY", "SEGMENT_SUM", "BATCH_MATMUL", "PLACEHOLDER_FOR_GREATER_OP_CODES", "CUMSUM",
    "CALL_ONCE", "BROADCAST_TO", "RFFT2D", "CONV_3D", "IMAG", "REAL", "COMPLEX_ABS", "HASHTABLE",
    "HASHTABLE_FIND", "HASHTABLE_IMPORT", "HASHTABLE_SIZE", "REDUCE_ALL", "CONV_3D_TRANSPOSE",
    "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "BROADCAST_ARGS", "RANDOM_STANDARD_NORMAL",
    "BUCKETIZE", "RANDOM_UNIFORM", "MULTINOMIAL", "GELU", "DYNAMIC_UPDATE_SLICE", "RELU_0_TO_1",
    "UNSORTED_SEGMENT_PROD", "UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_SUM", "ATAN2",
    "UNSORTED_SEGMENT_MIN", "SIGN",
};

#define ACTIVATION(slot) {slot, LITE_ACTIVATION}
#define WINDOW {0, LITE_PADDING, "padding"}, {1, LITE_SIDES, "strides"}
#define POOL {WINDOW, {3, LITE_SIDES, "ksize"}, ACTIVATION(5)}
#define REDUCTION {{0, LITE_BYTE, "keep_dims"}}
#define RESIZE(slot) \
    {{slot, LITE_BYTE, "align_corners"}, {(slot) + 1, LITE_BYTE, "half_pixel_centers"}}

static const lite_operator operators[] = {
    {"CONV_2D", "Conv2D", {WINDOW, ACTIVATION(3), {4, LITE_SIDES, "dilations"}}, LITE_CONV},
    {"DEPTHWISE_CONV_2D", "DepthwiseConv2dNative",
     {WINDOW, ACTIVATION(4), {5, LITE_SIDES, "dilations"}}, LITE_CONV},
    {"TRANSPOSE_CONV", NULL, {WINDOW, ACTIVATION(3)}, LITE_LAYER},
    {"Convolution2DTransposeBias", .role = LITE_STRUCT_OPTIONS},
    {"FULLY_CONNECTED", NULL,
     {ACTIVATION(0), {1, LITE_BYTE, "weights_format"}, {2, LITE_BYTE, "keep_num_dims"}},
     LITE_LAYER},
    {"BATCH_MATMUL", NULL, {{0, LITE_BYTE, "adj_x"}, {1, LITE_BYTE, "adj_y"}}, LITE_LAYER},
    {"AVERAGE_POOL_2D", "AvgPool", POOL},
    {"MAX_POOL_2D", "MaxPool", POOL},
    {"RESIZE_BILINEAR", "ResizeBilinear", RESIZE(2)},
    {"RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", RESIZE(0)},
    {"PAD", "Pad"}, {"PADV2", "PadV2"}, {"MIRROR_PAD", NULL, {{0, LITE_BYTE, "mode"}}},
    {"SPACE_TO_BATCH_ND", "SpaceToBatchND"}, {"BATCH_TO_SPACE_ND", "BatchToSpaceND"},
    {"SPACE_TO_DEPTH", NULL, {{0, LITE_INT, "block_size"}}},
    {"DEPTH_TO_SPACE", NULL, {{0, LITE_INT, "block_size"}}},

    {"QUANTIZE", "Identity", .role = LITE_COPY},
    {"DEQUANTIZE", "Identity", .role = LITE_COPY},
    {"DENSIFY", "Identity", .role = LITE_COPY},
    {"CAST", "Cast", .role = LITE_CAST},

    {"ADD", "Add", {ACTIVATION(0)}}, {"SUB", "Sub", {ACTIVATION(0)}},
    {"MUL", "Mul", {ACTIVATION(0)}}, {"DIV", "Div", {ACTIVATION(0)}},
    {"ADD_N", "AddN"}, {"FLOOR_DIV"}, {"FLOOR_MOD", "FloorMod"}, {"POW", "Pow"},
    {"MINIMUM", "Minimum"}, {"MAXIMUM", "Maximum"}, {"SQUARED_DIFFERENCE", "SquaredDifference"},
    {"EQUAL", "Equal"}, {"NOT_EQUAL"}, {"LESS", "Less"}, {"LESS_EQUAL", "LessEqual"},
    {"GREATER", "Greater"}, {"GREATER_EQUAL", "GreaterEqual"},
    {"LOGICAL_AND", "Minimum"}, {"LOGICAL_OR", "Maximum"}, {"LOGICAL_NOT"},
    {"SELECT", "Select"}, {"SELECT_V2", "SelectV2"},

    {"RELU", "Relu"}, {"RELU6", "Relu6"}, {"RELU_N1_TO_1"}, {"RELU_0_TO_1"}, {"PRELU"},
    {"LEAKY_RELU", "LeakyRelu", {{0, LITE_REAL, "alpha"}}}, {"ELU", "Elu"}, {"HARD_SWISH"},
    {"GELU", NULL, {{0, LITE_BYTE, "approximate"}}}, {"LOGISTIC", "Sigmoid"}, {"TANH", "Tanh"},
    {"ABS", "Abs"}, {"NEG", "Neg"}, {"SIGN"}, {"SQUARE", "Square"}, {"SQRT", "Sqrt"},
    {"RSQRT", "Rsqrt"}, {"EXP", "Exp"}, {"LOG", "Log"}, {"SIN"}, {"COS"},
    {"FLOOR", "Floor"}, {"CEIL", "Ceil"}, {"ROUND", "Round"},

    {"SOFTMAX", "Softmax", {{0, LITE_REAL, "beta"}}}, {"LOG_SOFTMAX"},
    {"L2_NORMALIZATION", NULL, {ACTIVATION(0)}},
    {"LOCAL_RESPONSE_NORMALIZATION", NULL,
     {{0, LITE_INT, "radius"}, {1, LITE_REAL, "bias"}, {2, LITE_REAL, "alpha"},
      {3, LITE_REAL, "beta"}}},
    {"MEAN", "Mean", REDUCTION}, {"SUM", "Sum", REDUCTION}, {"REDUCE_PROD", "Prod", REDUCTION},
    {"REDUCE_MIN", "Min", REDUCTION}, {"REDUCE_MAX", "Max", REDUCTION},
    {"ARG_MAX"}, {"ARG_MIN"}, {"TOPK_V2", .role = LITE_CHOICE},

    {"RESHAPE", "Reshape", {{0, LITE_INTS}}},
    {"SQUEEZE", "Squeeze", {{0, LITE_INTS, "squeeze_dims"}}},
    {"EXPAND_DIMS", "ExpandDims"}, {"TRANSPOSE", "Transpose"}, {"REVERSE_V2", "ReverseV2"},
    {"CONCATENATION", "ConcatV2", {{0, LITE_INT}, ACTIVATION(1)}},
    {"PACK", NULL, {{1, LITE_INT, "axis"}}},
    {"UNPACK", "Unpack", {{0, LITE_INT, "num"}, {1, LITE_INT, "axis"}}},
    {"SPLIT", "Split", {{0, LITE_INT, "num_split"}}}, {"SPLIT_V"}, {"SLICE", "Slice"},
    {"STRIDED_SLICE", "StridedSlice",
     {{0, LITE_INT, "begin_mask"}, {1, LITE_INT, "end_mask"}, {2, LITE_INT, "ellipsis_mask"},
      {3, LITE_INT, "new_axis_mask"}, {4, LITE_INT, "shrink_axis_mask"}, {5, LITE_BYTE, "offset"}}},
    {"GATHER", NULL, {{0, LITE_INT, "axis"}, {1, LITE_INT, "batch_dims"}}}, {"GATHER_ND"},
    {"TILE", "Tile"}, {"BROADCAST_TO"}, {"FILL", "Fill"}, {"ZEROS_LIKE", "ZerosLike"},
    {"RANGE", "Range"}, {"SHAPE", "Shape"}, {"RANK", "Rank"},

    {TF_LITE_OP, .role = LITE_FLEX_OPTIONS},
};
/* clang-format on */

const char *lite_operator_name(flat_table code) {
    enum { LONGEST = 32 };
    int64_t number = BESRA_MAX(flat_int(code, CODE_OLD_BUILTIN, FLAT_BYTE, 0),
                               flat_int(code, CODE_BUILTIN, FLAT_INT, 0));
    if (number == CUSTOM) return flat_text(code, CODE_CUSTOM_NAME);
    if (number >= 0 && number < (int64_t)BESRA_COUNT(builtins)) return builtins[number];
    char *name = BESRA_BUILD_NEW(code.b, char, LONGEST);
    snprintf(name, LONGEST, "builtin operator %d", (int)number);
    return name;
}

const lite_operator *lite_operator_named(const char *name) {
    for (size_t i = 0; i < BESRA_COUNT(operators); i++)
        if (strcmp(operators[i].name, name) == 0) return &operators[i];
    return NULL;
}
