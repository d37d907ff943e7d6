/* The layers that only move elements. */
#include "import/caffe/layer.h"

static void split(caffe_translator *t) {
    for (int i = 0; i < t->layer->top_count; i++) caffe_give(t, i, caffe_bottom(t, 0));
}

static void dropout(caffe_translator *t) {
    besra_attr(&t->attrs, "dropout_ratio");
    caffe_give(t, 0, caffe_bottom(t, 0));
}

static void silence(caffe_translator *t) { caffe_bottom(t, t->layer->bottom_count - 1); }

static void concat(caffe_translator *t) {
    int count = t->layer->bottom_count;
    besra_value **parts = BESRA_BUILD_NEW(t->b, besra_value *, count);
    for (int i = 0; i < count; i++) parts[i] = caffe_bottom(t, i);
    int axis = caffe_axis(t, parts[0], "axis", besra_attr_int32(&t->attrs, "concat_dim", 1));
    caffe_give(t, 0, besra_build_concat(t->b, parts, count, axis));
}

static void slice(caffe_translator *t) {
    besra_value *x = caffe_bottom(t, 0);
    int axis = caffe_axis(t, x, "axis", besra_attr_int32(&t->attrs, "slice_dim", 1));
    besra_ints points = caffe_ints(t, "slice_point");
    int count = t->layer->top_count;
    int64_t length = x->shape.dims[axis];
    BESRA_EXPECT(t->b, points.count ? points.count == count - 1 : count && length % count == 0,
                 "cannot make %d tops of an axis of %lld, with %lld of `slice_point`", count,
                 (long long)length, (long long)points.count);
    int64_t start = 0;
    for (int i = 0; i < count; i++) {
        int64_t end = i < points.count ? points.at[i] : length * (i + 1) / count;
        caffe_give(t, i, besra_build_slice(t->b, x, axis, start, end - start));
        start = end;
    }
}

/* The shape of `x`, with these lengths in place of its axes from `first` up to `end`. */
static besra_shape with_axes(caffe_translator *t, const besra_value *x, int64_t first, int64_t end,
                             besra_ints lengths) {
    int rank = x->shape.rank;
    BESRA_EXPECT(t->b, first >= 0 && first <= end && end <= rank && lengths.count <= BESRA_MAX_RANK,
                 "its axes do not fit its bottom of %s", besra_shape_format(&x->shape).text);
    int64_t dims[2 * BESRA_MAX_RANK];
    int64_t count = 0;
    for (int64_t axis = 0; axis < first; axis++) dims[count++] = x->shape.dims[axis];
    for (int64_t i = 0; i < lengths.count; i++) dims[count++] = lengths.at[i];
    for (int64_t axis = end; axis < rank; axis++) dims[count++] = x->shape.dims[axis];
    besra_shape target = besra_checked_shape(t->b, (besra_ints){.at = dims, .count = count});
    return besra_resolved_shape(t->b, x, target, true);
}

static void flatten(caffe_translator *t) {
    besra_value *x = caffe_bottom(t, 0);
    int first = caffe_axis(t, x, "axis", 1);
    int last = caffe_axis(t, x, "end_axis", -1);
    besra_ints rest = {.at = (const int64_t[]){-1}, .count = 1};
    caffe_give(t, 0, besra_build_reshape(t->b, x, with_axes(t, x, first, last + 1, rest)));
}

static void reshape(caffe_translator *t) {
    besra_value *x = caffe_bottom(t, 0);
    int64_t first = besra_attr_int32(&t->attrs, "axis", 0);
    if (first < 0) first += x->shape.rank + 1;
    int64_t count = besra_attr_int32(&t->attrs, "num_axes", -1);
    int64_t end = count == -1 ? x->shape.rank : first + count;
    besra_shape shape = with_axes(t, x, first, end, caffe_ints(t, "dim"));
    caffe_give(t, 0, besra_build_reshape(t->b, x, shape));
}

/* The axes that `order` leaves out follow in their own order. */
static void permute(caffe_translator *t) {
    besra_value *x = caffe_bottom(t, 0);
    besra_ints order = caffe_ints(t, "order");
    unsigned named = besra_checked_axes(t->b, order, x->shape.rank);
    BESRA_EXPECT(t->b, __builtin_popcount(named) == order.count, "its `order` has an axis twice");
    besra_transpose_attrs attrs = {{0}};
    int count = 0;
    for (; count < order.count; count++)
        attrs.from_axis[count] = besra_checked_axis(t->b, order.at[count], x->shape.rank);
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (!(named >> axis & 1)) attrs.from_axis[count++] = axis;
    caffe_give(t, 0, besra_build_transpose(t->b, x, attrs));
}

static void crop(caffe_translator *t) {
    besra_value *x = caffe_bottom(t, 0);
    const besra_shape *like = &caffe_bottom(t, 1)->shape;
    int first = caffe_axis(t, x, "axis", 2);
    besra_ints offsets = caffe_ints(t, "offset");
    BESRA_EXPECT(t->b,
                 like->rank == x->shape.rank &&
                     (offsets.count <= 1 || offsets.count == like->rank - first),
                 "expected bottoms of one rank, and one `offset` or one for each cropped axis");
    for (int axis = first; axis < like->rank; axis++) {
        int64_t offset = offsets.count ? offsets.at[(axis - first) % offsets.count] : 0;
        x = besra_build_slice(t->b, x, axis, offset, like->dims[axis]);
    }
    caffe_give(t, 0, x);
}

static void shuffle_channels(caffe_translator *t) {
    besra_value *map = caffe_map_bottom(t, 0);
    const int64_t *dims = map->shape.dims;
    int64_t groups = besra_attr_int32(&t->attrs, "group", 1);
    BESRA_EXPECT(t->b, groups >= 1 && dims[1] % groups == 0,
                 "its `group` of %lld does not divide its %lld channels", (long long)groups,
                 (long long)dims[1]);
    besra_shape grouped = {5, {dims[0], groups, dims[1] / groups, dims[2], dims[3]}};
    besra_value *x = besra_build_move_axis(t->b, besra_build_reshape(t->b, map, grouped), 1, 2);
    caffe_give(t, 0, besra_build_reshape(t->b, x, map->shape));
}

const caffe_layer_type caffe_shape_layers[] = {
    {"Split", split},
    {"Dropout", dropout},
    {"Silence", silence},
    {"Concat", concat},
    {"Slice", slice},
    {"Flatten", flatten},
    {"Reshape", reshape},
    {"Permute", permute},
    {"Crop", crop},
    {"ShuffleChannel", shuffle_channels},
    {0},
};
