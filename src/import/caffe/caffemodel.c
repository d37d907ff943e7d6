/* Reads the blobs of a binary NetParameter, and gives them to the layers of the same names. */
#include "import/caffe/file.h"

/* The numbers of caffe.proto's fields. */
enum { NET_V1_LAYERS = 2, NET_LAYERS = 100 };
enum { LAYER_NAME = 1, LAYER_BLOBS = 7 };
enum { V1_LAYER_NAME = 4, V1_LAYER_BLOBS = 6 };
enum { BLOB_NUM = 1, BLOB_WIDTH = 4, BLOB_FLOATS = 5, BLOB_SHAPE = 7, BLOB_DOUBLES = 8 };
/* NVIDIA's fork has these too, and OpenCV stores FP16 in them. */
enum { BLOB_RAW_TYPE = 10, BLOB_RAW = 12 };
enum { RAW_FLOAT = 1, RAW_FLOAT16 };
enum { SHAPE_DIMS = 1 };

static besra_shape read_shape(besra_builder *b, besra_bytes blob) {
    besra_shape shape = {0};
    if (besra_wire_count(b, blob, BLOB_NUM)) {
        for (uint64_t field = BLOB_NUM; field <= BLOB_WIDTH; field++)
            shape.dims[shape.rank++] = (int32_t)besra_wire_find(b, blob, field).value;
        return shape;
    }
    besra_wire_numbers dims = {.message = besra_wire_find(b, blob, BLOB_SHAPE).bytes,
                               .number = SHAPE_DIMS,
                               .type = BESRA_WIRE_VARINT};
    for (uint64_t length; besra_wire_next_number(b, &dims, &length);) {
        BESRA_SUPPORT(b, shape.rank < BESRA_MAX_RANK,
                      "has a blob with more axes than the limit of %d", BESRA_MAX_RANK);
        shape.dims[shape.rank++] = (int64_t)BESRA_MIN(length, INT64_MAX);
    }
    return shape;
}

/* These two take up to `capacity` numbers, and return how many there are. */
static int64_t read_raw(besra_builder *b, besra_bytes blob, float *data, int64_t capacity) {
    besra_bytes raw = besra_wire_find(b, blob, BLOB_RAW).bytes;
    uint64_t type = besra_wire_find(b, blob, BLOB_RAW_TYPE).value;
    BESRA_SUPPORT(b, type == RAW_FLOAT || type == RAW_FLOAT16,
                  "has a blob of the type %llu; expected FLOAT or FLOAT16",
                  (unsigned long long)type);
    size_t size = type == RAW_FLOAT ? sizeof(float) : sizeof(uint16_t);
    int64_t count = (int64_t)(raw.size / size);
    for (int64_t i = 0; i < BESRA_MIN(count, capacity); i++) {
        const uint8_t *at = raw.data + (size_t)i * size;
        if (type == RAW_FLOAT)
            memcpy(&data[i], at, size);
        else
            data[i] = besra_half_to_float((uint16_t)(at[0] | at[1] << 8));
    }
    return count;
}

static int64_t read_numbers(besra_builder *b, besra_bytes blob, float *data, int64_t capacity) {
    besra_bytes packed = besra_wire_find(b, blob, BLOB_FLOATS).bytes;
    if (capacity && packed.size == (size_t)capacity * sizeof *data &&
        besra_wire_count(b, blob, BLOB_FLOATS) == 1) {
        memcpy(data, packed.data, packed.size);
        return capacity;
    }
    bool is_wide = besra_wire_count(b, blob, BLOB_DOUBLES) > 0;
    besra_wire_numbers numbers = {.message = blob,
                                  .number = is_wide ? BLOB_DOUBLES : BLOB_FLOATS,
                                  .type = is_wide ? BESRA_WIRE_64 : BESRA_WIRE_32};
    int64_t count = 0;
    for (uint64_t bits; besra_wire_next_number(b, &numbers, &bits); count++) {
        if (count >= capacity) continue;
        double wide;
        memcpy(&wide, &bits, sizeof wide);
        if (is_wide)
            data[count] = (float)wide;
        else
            memcpy(&data[count], &bits, sizeof *data);
    }
    return count;
}

static caffe_blob read_blob(besra_builder *b, besra_bytes blob) {
    besra_shape shape = read_shape(b, blob);
    for (int axis = 0; axis < shape.rank; axis++)
        BESRA_EXPECT(b, shape.dims[axis] >= 1, "has a blob of %s; expected sides from 1",
                     besra_shape_format(&shape).text);
    int64_t count = besra_shape_count(&shape);
    int64_t capacity = BESRA_MIN(count, (int64_t)(blob.size / sizeof(uint16_t)));
    float *data = BESRA_BUILD_NEW(b, float, capacity);
    bool is_raw = besra_wire_count(b, blob, BLOB_RAW) > 0;
    int64_t found = (is_raw ? read_raw : read_numbers)(b, blob, data, capacity);
    BESRA_EXPECT(b, found == count, "has a blob of %s with %lld numbers",
                 besra_shape_format(&shape).text, (long long)found);
    int are_finite = 1;
    for (int64_t i = 0; i < count; i++) are_finite &= besra_is_finite(data[i]);
    BESRA_EXPECT(b, are_finite, "its weights hold an infinity or a NaN; did the training diverge?");
    return (caffe_blob){.shape = shape, .data = data};
}

static void read_blobs(besra_builder *b, besra_bytes fields, uint64_t number, caffe_layer *layer,
                       caffe_net *net) {
    layer->is_in_caffemodel = true;
    for (besra_wire_field blob; besra_wire_next_of(b, &fields, number, &blob);) {
        BESRA_SUPPORT(b, layer->blob_count < CAFFE_MAX_BLOBS, "has more blobs than the limit of %d",
                      CAFFE_MAX_BLOBS);
        caffe_blob *next = &layer->blobs[layer->blob_count++];
        *next = read_blob(b, blob.bytes);
        net->parameter_count += (uint64_t)besra_shape_count(&next->shape);
    }
}

void caffe_read_caffemodel(besra_builder *b, besra_bytes file, caffe_net *net) {
    /* Layers that share a name are matched in their order. */
    caffe_index waiting = caffe_new_index(b);
    int *next_of_name = BESRA_BUILD_NEW(b, int, net->layer_count);
    for (int i = net->layer_count - 1; i >= 0; i--) {
        next_of_name[i] = caffe_index_get(waiting, net->layers[i].name);
        caffe_index_set(waiting, net->layers[i].name, i);
    }
    b->name = net->layers->name;
    for (besra_wire_field field; besra_wire_next(b, &file, &field);) {
        if (field.number != NET_LAYERS && field.number != NET_V1_LAYERS) continue;
        bool is_old = field.number == NET_V1_LAYERS;
        const char *name = besra_wire_text(b, field.bytes, is_old ? V1_LAYER_NAME : LAYER_NAME);
        int number = caffe_index_get(waiting, name);
        if (number < 0) continue;
        caffe_index_set(waiting, name, next_of_name[number]);
        b->name = name;
        read_blobs(b, field.bytes, is_old ? V1_LAYER_BLOBS : LAYER_BLOBS, &net->layers[number],
                   net);
        /* A file that is cut is most likely cut in the layer that the prototxt has next. */
        b->name = net->layers[BESRA_MIN(number + 1, net->layer_count - 1)].name;
    }
    b->name = "";
}
