#include "import/caffe/layer.h"

#include "base/hash.h"

besra_value *caffe_bottom(caffe_translator *t, int index) {
    BESRA_EXPECT(t->b, index < t->layer->bottom_count, "has %d bottoms; expected at least %d",
                 t->layer->bottom_count, index + 1);
    t->bottoms_read = BESRA_MAX(t->bottoms_read, index + 1);
    int top = t->layer->bottoms[index];
    BESRA_SUPPORT(t->b, t->tops[top], "reads `%.200s`; expected detections to be the last top",
                  t->net->tops[top].name);
    return t->tops[top];
}

besra_value *caffe_map_bottom(caffe_translator *t, int index) {
    besra_value *map = caffe_bottom(t, index);
    BESRA_SUPPORT(t->b, map->shape.rank == 4, "its bottom is %s; expected NxCxHxW",
                  besra_shape_format(&map->shape).text);
    return map;
}

void caffe_give(caffe_translator *t, int index, besra_value *value) {
    BESRA_EXPECT(t->b, index < t->layer->top_count, "has %d tops; expected at least %d",
                 t->layer->top_count, index + 1);
    BESRA_EXPECT(t->b, value->shape.rank && besra_shape_count(&value->shape),
                 "gives a top without elements or axes");
    t->tops[t->layer->first_top + index] = value;
}

static besra_shape without_unit_axes(besra_shape shape) {
    besra_shape rest = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] != 1) rest.dims[rest.rank++] = shape.dims[axis];
    return rest;
}

/* Kernels keep the size of what passes through them. All else is positive, as a variance must be.
 */
static void invent_blob(caffe_translator *t, besra_shape shape) {
    int64_t count = besra_shape_count(&shape);
    besra_build_spend(t->b, count);
    float *data = BESRA_NEW(t->invented, float, (size_t)count);
    if (!data) besra_build_stop(t->b, BESRA_OUT_OF_MEMORY(t->b->error));
    bool is_kernel = without_unit_axes(shape).rank > 1;
    float centre = is_kernel ? 0 : 0.5f;
    float radius = is_kernel ? sqrtf(3.0f * (float)shape.dims[0] / (float)count) : 0.2f;
    for (int64_t i = 0; i < count; i++) {
        int16_t bits = (int16_t)besra_hash_word((uint64_t)t->layer->first_top, (uint64_t)i);
        data[i] = centre + radius * (float)bits / INT16_MAX;
    }
    t->layer->blobs[t->layer->blob_count++] = (caffe_blob){.shape = shape, .data = data};
}

besra_value *caffe_next_blob(caffe_translator *t, besra_shape shape) {
    const caffe_layer *layer = t->layer;
    besra_value *value = besra_build_value(t->b, BESRA_F32, shape, NULL);
    if (t->invented) invent_blob(t, shape);
    BESRA_EXPECT(t->b, layer->is_in_caffemodel || layer->blob_count,
                 "is not in the caffemodel. Is that complete, and is it this prototxt's?");
    BESRA_EXPECT(t->b, t->blobs_read < layer->blob_count,
                 "has %d blobs in the caffemodel; expected more. Is it this prototxt's?",
                 layer->blob_count);
    const caffe_blob *blob = &layer->blobs[t->blobs_read++];
    besra_shape found = without_unit_axes(blob->shape);
    besra_shape expected = without_unit_axes(shape);
    /* A kernel of 1x7 is not one of 7x1. */
    bool has_window = shape.rank == 4 && shape.dims[BESRA_AXIS_H] * shape.dims[BESRA_AXIS_W] > 1;
    if (has_window && blob->shape.rank == shape.rank) {
        found = blob->shape;
        expected = shape;
    }
    BESRA_EXPECT(t->b, besra_shape_equal(&found, &expected),
                 "has a blob of %s in the caffemodel; expected %s. Do the two files and the input "
                 "size belong together?",
                 besra_shape_format(&blob->shape).text, besra_shape_format(&shape).text);
    value->constant = blob->data;
    return value;
}

besra_value *caffe_channel_blob(caffe_translator *t, const besra_value *x, bool is_shared) {
    besra_checked_axis(t->b, BESRA_AXIS_C, x->shape.rank);
    besra_shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (axis != BESRA_AXIS_C || is_shared) shape.dims[axis] = 1;
    return caffe_next_blob(t, shape);
}

int caffe_axis(caffe_translator *t, const besra_value *x, const char *name, int fallback) {
    return besra_checked_axis(t->b, besra_attr_int(&t->attrs, name, fallback), x->shape.rank);
}

besra_ints caffe_ints(caffe_translator *t, const char *name) {
    const besra_attribute *list = besra_attr(&t->attrs, name);
    if (!list) return (besra_ints){0};
    bool are_integers = list->count > 0;
    for (int64_t i = 0; i < list->count; i++)
        are_integers &= (float)list->ints[i] == list->reals[i] && fabsf(list->reals[i]) < 0x1p24f;
    BESRA_EXPECT(t->b, are_integers, "`%s` has `%.60s`; expected integers under 2^24", name,
                 list->text);
    return (besra_ints){.at = list->ints, .count = list->count};
}
