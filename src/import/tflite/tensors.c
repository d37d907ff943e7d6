/* Tensors, and the elements of constants. */
#include "import/tflite/file.h"

enum {
    TENSOR_SHAPE,
    TENSOR_TYPE,
    TENSOR_BUFFER,
    TENSOR_NAME,
    TENSOR_QUANTISATION,
    TENSOR_IS_VARIABLE,
    TENSOR_SPARSITY,
    TENSOR_SIGNATURE
};
enum {
    QUANTISATION_SCALES = 2,
    QUANTISATION_ZERO_POINTS,
    QUANTISATION_DETAILS,
    QUANTISATION_AXIS = 6
};
enum { BUFFER_DATA, BUFFER_OFFSET, BUFFER_SIZE };
enum { FLOAT32, FLOAT16, INT32, UINT8, INT64, STRING, BOOL, INT16, COMPLEX64, INT8, ELEMENT_COUNT };

static const struct {
    besra_type type;
    size_t size; /* 0 if Besra does not compute with it. */
} elements[ELEMENT_COUNT] = {
    [FLOAT32] = {BESRA_F32, 4}, [FLOAT16] = {BESRA_F16, 2}, [INT32] = {BESRA_I32, 4},
    [UINT8] = {BESRA_U8, 1},    [INT64] = {BESRA_I64, 8},   [BOOL] = {BESRA_BOOL, 1},
    [INT16] = {BESRA_I32, 2},   [INT8] = {BESRA_I8, 1},
};

/* Large files keep their buffers after the FlatBuffer. An offset of 1 is a placeholder. */
besra_bytes lite_buffer(flat_table model, int64_t index) {
    flat_table buffer =
        flat_table_at(flat_list_in(model, LITE_MODEL_BUFFERS, FLAT_REFERENCE), index);
    uint64_t offset = (uint64_t)flat_int(buffer, BUFFER_OFFSET, FLAT_LONG, 0);
    if (offset <= 1) return flat_bytes(buffer, BUFFER_DATA);
    return flat_part(model.b, model.buffer, offset,
                     (uint64_t)flat_int(buffer, BUFFER_SIZE, FLAT_LONG, 0));
}

static void read_shape(flat_table table, lite_tensor *tensor) {
    besra_builder *b = table.b;
    flat_list dims = flat_list_in(table, TENSOR_SHAPE, FLAT_INT);
    flat_list signature = flat_list_in(table, TENSOR_SIGNATURE, FLAT_INT);
    BESRA_SUPPORT(b, dims.count <= BESRA_MAX_RANK, "has %lld axes, over the limit of %d",
                  (long long)dims.count, BESRA_MAX_RANK);
    tensor->shape.rank = (int)dims.count;
    for (int axis = 0; axis < dims.count; axis++) {
        int64_t length = flat_int_at(dims, axis);
        if (length < 0 || (axis < signature.count && flat_int_at(signature, axis) < 0))
            tensor->open_axes |= 1u << axis;
        tensor->shape.dims[axis] = length < 0 ? 1 : length;
    }
}

static bool is_real(const lite_tensor *tensor) {
    return tensor->element == FLOAT32 || tensor->element == FLOAT16;
}

/* A list of scales or zero points has one for all, or one for each place along an axis. */
typedef struct {
    flat_list scales, zero_points;
} quantisation;

static quantisation quantisation_of(const lite_tensor *tensor) {
    flat_table table = flat_child(tensor->table, TENSOR_QUANTISATION);
    BESRA_SUPPORT(table.b, !flat_int(table, QUANTISATION_DETAILS, FLAT_BYTE, 0),
                  "is quantised in blocks or in a way of its own; expected scales and zero points");
    quantisation q = {.scales = flat_list_in(table, QUANTISATION_SCALES, FLAT_INT),
                      .zero_points = flat_list_in(table, QUANTISATION_ZERO_POINTS, FLAT_LONG)};
    /* The first converter gave shapes and other plain integers a scale of 0. */
    if (is_real(tensor) || (q.scales.count == 1 && flat_real_at(q.scales, 0) == 0))
        q.scales.count = 0;
    return q;
}

static float zero_point_at(quantisation q, int64_t index) {
    if (!q.zero_points.count) return 0;
    return (float)flat_int_at(q.zero_points, q.zero_points.count == 1 ? 0 : index);
}

void lite_read_tensor(flat_table model, flat_table table, lite_tensor *tensor) {
    besra_builder *b = table.b;
    tensor->table = table;
    tensor->name = b->name = flat_text(table, TENSOR_NAME);
    read_shape(table, tensor);
    int64_t element = flat_int(table, TENSOR_TYPE, FLAT_BYTE, FLOAT32);
    bool is_known = element >= 0 && element < ELEMENT_COUNT && elements[element].size;
    tensor->element = (int)element;
    tensor->type = is_known ? elements[element].type : -1;
    int64_t buffer = (uint32_t)flat_int(table, TENSOR_BUFFER, FLAT_INT, 0);
    if (buffer) tensor->data = lite_buffer(model, buffer);
    bool is_empty = !besra_shape_count(&tensor->shape);
    if (tensor->data.size || is_empty) tensor->stored = tensor;
    quantisation q = quantisation_of(tensor);
    if (!q.scales.count || tensor->stored) return;
    tensor->scale = flat_real_at(q.scales, 0);
    tensor->zero_point = zero_point_at(q, 0);
    BESRA_EXPECT(b, isnormal(tensor->scale) && tensor->scale > 0,
                 "has a scale of %g; expected a number above 0", tensor->scale);
}

besra_port lite_port_of(const lite_tensor *tensor, besra_value *value) {
    bool has_own_type = !tensor->scale && tensor->type >= 0 && !tensor->stored;
    return (besra_port){
        .name = tensor->name, .type = has_own_type ? tensor->type : value->type, .value = value};
}

/* ---- Constants */

static int64_t integer_at(const lite_tensor *tensor, int64_t index) {
    size_t size = elements[tensor->element].size;
    int spare_bits = 64 - 8 * (int)size;
    uint64_t bits = 0;
    memcpy(&bits, tensor->data.data + (size_t)index * size, size);
    return tensor->element == UINT8 ? (int64_t)bits : (int64_t)(bits << spare_bits) >> spare_bits;
}

static void decode_reals(const lite_tensor *tensor, float *to, int64_t count) {
    const uint8_t *from = tensor->data.data;
    if (tensor->element == FLOAT32)
        memcpy(to, from, (size_t)count * sizeof *to);
    else if (tensor->element == FLOAT16)
        for (int64_t i = 0; i < count; i++)
            to[i] = besra_half_to_float((uint16_t)(from[2 * i] | from[2 * i + 1] << 8));
    else if (tensor->element == INT8)
        for (int64_t i = 0; i < count; i++) to[i] = (int8_t)from[i];
    else
        for (int64_t i = 0; i < count; i++) to[i] = (float)integer_at(tensor, i);
}

/* What a sparse tensor leaves out is stored as 0. */
static void decode_sparse(const lite_tensor *tensor, flat_table sparsity, float *to) {
    int64_t count = (int64_t)(tensor->data.size / elements[tensor->element].size);
    const int64_t *places = lite_sparse_places(sparsity, &tensor->shape, count);
    float *stored = BESRA_BUILD_NEW(sparsity.b, float, count);
    decode_reals(tensor, stored, count);
    for (int64_t i = 0; i < count; i++) to[places[i]] = stored[i];
}

static void dequantise(const lite_tensor *tensor, quantisation q, float *values) {
    flat_table table = flat_child(tensor->table, TENSOR_QUANTISATION);
    const besra_shape *shape = &tensor->shape;
    int64_t count = besra_shape_count(shape);
    int64_t run = count; /* Elements in a row that share a scale. */
    if (q.scales.count > 1) {
        /* Some converters give a bias the axis of its weights. */
        int64_t axis = shape->rank == 1 ? 0 : flat_int(table, QUANTISATION_AXIS, FLAT_INT, 0);
        BESRA_EXPECT(table.b,
                     axis >= 0 && axis < shape->rank && shape->dims[axis] == q.scales.count,
                     "has %lld scales for axis %lld of %s", (long long)q.scales.count,
                     (long long)axis, besra_shape_format(shape).text);
        for (int64_t i = 0; i <= axis; i++) run /= shape->dims[i];
    }
    for (int64_t first = 0; first < count; first += run) {
        int64_t channel = first / run % q.scales.count;
        float scale = flat_real_at(q.scales, channel);
        float zero_point = zero_point_at(q, channel);
        for (int64_t i = first; i < first + run; i++) values[i] = (values[i] - zero_point) * scale;
    }
}

/* TensorFlow 1's weight quantiser stored signed bytes as UINT8. LiteRT reads them so if a layer's
 * input is real. */
void lite_sign_hybrid_weights(const lite_tensor *input, lite_tensor *weights) {
    if (weights && weights->stored == weights && weights->element == UINT8 &&
        input->element == FLOAT32)
        weights->element = INT8;
}

/* Filters are stored as OHWI, and depthwise ones as 1HWO. The graph takes OIHW. */
static void reorder_filters(besra_builder *b, tf_tensor *filters, lite_order order) {
    const besra_shape given = filters->shape;
    BESRA_EXPECT(b,
                 filters->type == BESRA_F32 && given.rank == 4 && besra_shape_count(&given) &&
                     (order == LITE_AS_FILTERS || given.dims[0] == 1),
                 "its weights are %s of %s; expected 4 axes of real or quantised numbers",
                 besra_shape_format(&given).text, besra_type_name(filters->type));
    int64_t taps = given.dims[1] * given.dims[2];
    int64_t channels = given.dims[3];
    int64_t length = taps * channels;
    float *data = filters->data;
    int are_finite = 1;
    for (int64_t i = 0; i < given.dims[0] * length; i++) are_finite &= besra_is_finite(data[i]);
    BESRA_EXPECT(b, are_finite, "its weights hold an infinity or a NaN; did the training diverge?");
    float *before = BESRA_BUILD_NEW(b, float, length);
    for (float *filter = data; taps > 1 && filter < data + given.dims[0] * length;
         filter += length) {
        memcpy(before, filter, (size_t)length * sizeof *before);
        for (int64_t channel = 0; channel < channels; channel++)
            for (int64_t tap = 0; tap < taps; tap++)
                filter[channel * taps + tap] = before[tap * channels + channel];
    }
    bool is_depthwise = order == LITE_AS_DEPTHWISE;
    filters->shape = (besra_shape){4,
                                   {is_depthwise ? channels : given.dims[0],
                                    is_depthwise ? 1 : channels, given.dims[1], given.dims[2]}};
    filters->is_transposed = true;
}

tf_tensor *lite_read_constant(besra_builder *b, const lite_tensor *tensor, lite_order order) {
    BESRA_SUPPORT(b, tensor->type >= 0,
                  "its constant `%.200s` has the TensorType %d; expected reals of 16 or 32 bits, "
                  "integers of 8 to 64, or booleans",
                  tensor->name, tensor->element);
    quantisation q = quantisation_of(tensor);
    flat_table sparsity = flat_child(tensor->table, TENSOR_SPARSITY);
    int64_t count = besra_shape_count(&tensor->shape);
    size_t element_size = elements[tensor->element].size;
    bool gives_reals = is_real(tensor) || q.scales.count;
    BESRA_EXPECT(
        b,
        (sparsity.at && gives_reals) || (tensor->data.size % element_size == 0 &&
                                         (int64_t)(tensor->data.size / element_size) == count),
        "its constant `%.200s`, of %s, has %zu bytes; expected %zu for each element", tensor->name,
        besra_shape_format(&tensor->shape).text, tensor->data.size, element_size);
    tf_tensor *constant = BESRA_BUILD_NEW(b, tf_tensor, 1);
    constant->shape = tensor->shape;
    constant->type = gives_reals ? BESRA_F32 : tensor->type;
    if (constant->type == BESRA_I32) constant->type = BESRA_I64;
    constant->data = besra_build_alloc(b, count, besra_type_size(constant->type));
    if (!gives_reals)
        for (int64_t i = 0; i < count; i++)
            besra_set_integer(constant->data, constant->type, i, integer_at(tensor, i));
    else if (count && sparsity.at)
        decode_sparse(tensor, sparsity, constant->data);
    else if (count)
        decode_reals(tensor, constant->data, count);
    if (count && q.scales.count) dequantise(tensor, q, constant->data);
    if (q.scales.count == 1) constant->scale = fabsf(flat_real_at(q.scales, 0));
    if (order != LITE_AS_STORED) reorder_filters(b, constant, order);
    return constant;
}
