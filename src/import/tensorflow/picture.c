/* The way from a graph's placeholder to its first layer: the resizing and normalising that the
 * engine takes over. */
#include "graph/formula.h"
#include "import/tensorflow/source.h"

enum { USUAL_SIDE = 300, LONGEST_WAY = 64 };

static void rewrite(tf_node *node, const char *op, tf_ref input) {
    node->op = op;
    node->inputs[0] = input;
    node->input_count = 1;
    node->attribute_count = 0;
}

static const tf_node *only_writer(besra_builder *b, const tf_graph *graph, tf_ref array) {
    const tf_node *writer = NULL;
    besra_build_spend(b, 16 * (int64_t)graph->node_count);
    for (const tf_node *node = graph->first; node; node = node->next) {
        if (!tf_is(node, "TensorArrayWriteV3") ||
            !tf_same(tf_origin(b, tf_input_of(b, node, 0)), array))
            continue;
        if (writer) return NULL;
        writer = node;
    }
    return writer;
}

/* tf.map_fn passes each image through arrays. Joining their ends leaves the loop's bare body. */
static void cut_loops(besra_builder *b, const tf_graph *graph) {
    enum { ARRAY_VALUE = 2, ARRAY_FLOW = 2 };
    for (tf_node *node = graph->first; node; node = node->next) {
        if (tf_is(node, "TensorArrayReadV3")) {
            const tf_node *filler = tf_origin(b, tf_input_of(b, node, ARRAY_FLOW)).node;
            if (tf_is(filler, "TensorArrayScatterV3"))
                rewrite(node, TF_OP_ONLY_IMAGE, tf_input_of(b, filler, ARRAY_VALUE));
        } else if (tf_is(node, "TensorArrayGatherV3")) {
            const tf_node *writer = only_writer(b, graph, tf_origin(b, tf_input_of(b, node, 0)));
            if (writer) rewrite(node, TF_OP_BATCH_OF_ONE, tf_input_of(b, writer, ARRAY_VALUE));
        }
    }
}

/* The one node that takes the tensor's numbers, or NULL. */
static tf_node *only_reader(const tf_graph *graph, tf_ref ref, int *input) {
    tf_node *reader = NULL;
    for (tf_node *node = graph->first; node; node = node->next) {
        for (int i = 0; i < node->input_count; i++) {
            if (!tf_same(node->inputs[i], ref) ||
                tf_is(node, "Shape|Size|Rank|PriorBox|TensorArrayScatterV3|TensorArrayWriteV3"))
                continue;
            if (reader) return NULL;
            reader = node, *input = i;
        }
    }
    return reader;
}

static bool is_constant(tf_translator *t, tf_ref ref) {
    return tf_is(tf_origin(t->b, ref).node, "Const");
}

/* What has been done to the picture up to `at`: pixel * scale + shift, for each channel. */
typedef struct {
    tf_ref at;
    int rank;
    double scale[3], shift[3];
    tf_picture picture;
    bool leaves_arithmetic; /* To the network. */
} progress;

static bool take_arithmetic(tf_translator *t, const tf_node *node, int input, progress *p) {
    int kind = besra_text_choice(node->op, "Mul|RealDiv|Sub|Add|AddV2|BiasAdd");
    bool commutes = kind != 1 && kind != 2;
    if (p->leaves_arithmetic || kind < 0 || node->input_count != 2 || (input && !commutes) ||
        !is_constant(t, node->inputs[!input]))
        return false;
    const besra_value *terms = tf_value(t, node->inputs[!input]);
    int64_t count = besra_shape_count(&terms->shape);
    if (count != 1 && (count != 3 || terms->shape.dims[terms->shape.rank - 1] != 3)) return false;
    for (int c = 0; c < 3; c++) {
        double term = besra_get_real(terms->constant, terms->type, c % count);
        if (kind < 2) term = kind ? 1 / term : term, p->scale[c] *= term, p->shift[c] *= term;
        if (kind >= 2) p->shift[c] += kind == 2 ? -term : term;
        if (!(p->scale[c] > 1e-9 && p->scale[c] < 1e9 && fabs(p->shift[c]) < 1e9)) return false;
    }
    return true;
}

static besra_sampling sampling_of(tf_translator *t, const tf_node *resize) {
    tf_begin(t, resize);
    bool aligns = besra_attr_int32(&t->attrs, "align_corners", 0),
         centres = besra_attr_int32(&t->attrs, "half_pixel_centers", 0);
    tf_end(t);
    return aligns    ? BESRA_SAMPLE_AS_DARKNET
           : centres ? BESRA_SAMPLE_AS_OPENCV
                     : BESRA_SAMPLE_AS_TENSORFLOW;
}

static const int64_t *resized_size(tf_translator *t, const tf_node *node, const tf_picture *picture,
                                   int64_t open_height) {
    int64_t dims[4] = {1};
    for (int axis = 1; axis < 4; axis++)
        dims[axis] = picture->dims[axis] > 0 ? picture->dims[axis] : axis == 1 ? open_height : 640;
    tf_substitute(t, (tf_ref){picture->placeholder}, tf_new_picture(t, dims));
    tf_value(t, tf_input_of(t->b, node, 1));
    tf_begin(t, node);
    return tf_ints_input(t, 1, 2).at;
}

/* Only a resize to one size for all pictures. */
static bool take_resize(tf_translator *t, const tf_node *node, progress *p) {
    tf_picture *picture = &p->picture;
    if (!tf_is(node, "ResizeBilinear") || picture->resizes || p->rank != 4) return false;
    const int64_t *size = resized_size(t, node, picture, 397);
    if (memcmp(size, resized_size(t, node, picture, 1021), 2 * sizeof *size) != 0) {
        t->node = NULL;
        return false;
    }
    BESRA_EXPECT(t->b, size[0] > 0 && size[1] > 0, "resizes to no pixels");
    picture->height = size[0], picture->width = size[1], picture->resizes = true;
    picture->preprocess.sampling = sampling_of(t, node);
    return true;
}

static bool has_only(const tf_node *node, const char *attribute, int64_t value) {
    const besra_attribute *found = tf_attribute_in(node, attribute);
    return found && found->count == 1 && found->ints[0] == value;
}

/* 1 or -1 if the node only adds or removes the axis of the batch; otherwise 0. */
static int change_of_rank(tf_translator *t, const tf_node *node, int rank) {
    if (rank == 4)
        return -(tf_is(node, TF_OP_ONLY_IMAGE) ||
                 (tf_is(node, "Squeeze") && has_only(node, "squeeze_dims", 0)) ||
                 (tf_is(node, "Unpack") && has_only(node, "axis", 0) && has_only(node, "num", 1)));
    if (tf_is(node, "ExpandDims") && is_constant(t, tf_input_of(t->b, node, 1)))
        return besra_constant_number(t->b, tf_value(t, node->inputs[1])) == 0;
    return tf_is(node, TF_OP_BATCH_OF_ONE) ||
           (tf_is(node, "Pack") && node->input_count == 1 && has_only(node, "axis", 0));
}

besra_value *tf_new_picture(tf_translator *t, const int64_t *dims) {
    besra_shape shape = {4, {dims[0], dims[3], dims[1], dims[2]}};
    return besra_to_nhwc(t->b, besra_build_value(t->b, BESRA_F32, shape, NULL));
}

/* Passes a picture of this size through a loop's body, and tells whether it comes out resized to
 * fit the top left corner. The first call sets the size and the padding. */
static bool fits_corner(tf_translator *t, tf_node *entry, tf_ref end, int64_t width, int64_t height,
                        progress *p) {
    tf_picture *picture = &p->picture;
    besra_value *given = tf_new_picture(t, (const int64_t[]){1, height, width, 3});
    tf_substitute(t, entry->inputs[0], given);
    besra_value *made = tf_value(t, end);
    const int64_t *dims = made->shape.dims;
    if (made->shape.rank != 4 || !besra_shape_count(&made->shape) || dims[3] != 3) return false;
    const besra_value *resized = besra_trace((besra_place){made}).value;
    if (!besra_made_by(resized, &besra_op_resample) ||
        resized->producer->inputs[1]->shape.dims[1] != 2 ||
        besra_trace((besra_place){resized->producer->inputs[0]}).value != besra_nchw_under(given))
        return false;
    besra_formula *formula = besra_formula_create(t->b);
    for (int c = 0; c < 3 && width != height; c++) {
        const besra_term *fill =
            besra_formula_of(formula, (besra_place){made, {0, dims[1] - 1, dims[2] - 1, c}});
        if (!fill || fill->value_kind != BESRA_VALUE_CONSTANT) return false;
        float pad = (float)((fill->number - p->shift[c]) / p->scale[c]);
        if (!picture->resizes) picture->preprocess.pad_value = pad;
        if (!picture->resizes) picture->height = dims[1], picture->width = dims[2];
        picture->resizes = true;
        if (!(pad >= 0 && fabsf(pad - picture->preprocess.pad_value) < 0.01f)) return false;
    }
    tf_ref resize = tf_find(t->graph, resized->name);
    if (!resize.node) return false;
    picture->preprocess.sampling = sampling_of(t, resize.node);
    double scale = fmin((double)dims[1] / (double)height, (double)dims[2] / (double)width);
    return dims[1] == picture->height && dims[2] == picture->width &&
           resized->shape.dims[BESRA_AXIS_H] == llround(scale * (double)height) &&
           resized->shape.dims[BESRA_AXIS_W] == llround(scale * (double)width);
}

/* A loop that does more than stretch is tried on a wide, a tall and a square picture. */
static void take_letterbox(tf_translator *t, tf_node *entry, progress *p) {
    tf_ref end = {tf_first(t->graph, TF_OP_BATCH_OF_ONE)};
    BESRA_SUPPORT(
        t->b,
        end.node && !p->picture.resizes && fits_corner(t, entry, end, 1021, 397, p) &&
            fits_corner(t, entry, end, 397, 1021, p) && fits_corner(t, entry, end, 1021, 1021, p),
        "resizes pictures in a way that Besra does not. Export it with a bilinear "
        "fixed_shape_resizer, or a keep_aspect_ratio_resizer with pad_to_max_dimension and "
        "equal dimensions");
    p->picture.preprocess.resize = BESRA_RESIZE_LETTERBOX_TOP_LEFT;

    p->picture.preprocess.rounds_size = true;
    p->at = end;
}

/* Goes on to the last tensor that is still a batch of pictures. Steps that took the batch apart
 * become identities, so that the same way serves a whole batch. */
static void follow(tf_translator *t, progress *whole) {
    tf_node *skipped[LONGEST_WAY], *node;
    int count = 0, input = 0;
    progress p = *whole;
    for (int step = 0; step < LONGEST_WAY && (node = only_reader(t->graph, p.at, &input)); step++) {
        int change = input ? 0 : change_of_rank(t, node, p.rank);
        if (change) skipped[count++] = node, p.rank += change;
        bool passes = change || tf_is(node, "Identity") ||
                      (tf_is(node, "Cast") && has_only(node, "DstT", TF_FLOAT));
        if (!passes && !take_arithmetic(t, node, input, &p) && (input || !take_resize(t, node, &p)))
            break;
        p.at = (tf_ref){node};
        if (p.rank != 4 || tf_is(count ? skipped[count - 1] : node, "ExpandDims|Identity"))
            continue;
        for (; count; count--)
            rewrite(skipped[count - 1], "Identity", skipped[count - 1]->inputs[0]);
        *whole = p;
    }
    if (!count || !tf_is(skipped[0], TF_OP_ONLY_IMAGE)) return;
    take_letterbox(t, skipped[0], whole);
    follow(t, whole);
}

static void read_placeholder(tf_translator *t, tf_picture *picture) {
    tf_node *node = picture->placeholder = tf_first(t->graph, "Placeholder");
    BESRA_SUPPORT(t->b, node, "has no Placeholder; expected one for the picture");
    tf_begin(t, node);
    int32_t type = besra_attr_int32(&t->attrs, "dtype", TF_FLOAT);
    BESRA_SUPPORT(t->b, type != TF_STRING,
                  "takes encoded files; export the graph with --input_type image_tensor");
    BESRA_SUPPORT(t->b, type == TF_FLOAT || type == TF_UINT8,
                  "expected a picture of float32 or uint8");
    picture->type = tf_inner_type(type);
    const besra_attribute *shape = besra_attr(&t->attrs, "shape");
    bool has_shape = shape && shape->count;
    BESRA_SUPPORT(t->b,
                  !has_shape || (shape->count == 4 && (shape->ints[3] < 0 || shape->ints[3] == 1 ||
                                                       shape->ints[3] == 3)),
                  "expected a picture of NxHxWxC, with 1 or 3 channels");
    for (int axis = 0; axis < 4; axis++) {
        picture->dims[axis] = axis == 3 ? 3 : -1;
        if (has_shape && shape->ints[axis] >= 1)
            picture->dims[axis] = BESRA_MIN(shape->ints[axis], INT32_MAX);
    }
    BESRA_SUPPORT(t->b, picture->dims[0] <= 1,
                  "takes a batch of %lld; export the graph with a batch of 1, or an open one",
                  (long long)picture->dims[0]);
    tf_end(t);
}

static bool takes_bytes(const progress *p) {
    const double large = 50;
    bool is_large = false;
    for (int c = 0; c < 3; c++)
        is_large |= 1 / p->scale[c] > large || fabs(p->shift[c] / p->scale[c]) > large;
    return is_large || p->picture.type == BESRA_U8;
}

static void take_over(tf_translator *t, tf_picture *picture) {
    const progress start = {picture->start, 4, {1, 1, 1}, .picture = *picture};
    progress p = start;
    follow(t, &p);
    if (!takes_bytes(&p)) {
        /* Arithmetic on a picture that may be normalised already is a part of the network. */
        if (!p.picture.resizes) return;
        p = start;
        p.leaves_arithmetic = true;
        follow(t, &p);
        if (!p.picture.resizes) return;
    }
    *picture = p.picture;
    picture->start = p.at;
    picture->takes_bytes = takes_bytes(&p);
    for (int c = 0; c < 3 && picture->takes_bytes; c++) {
        picture->preprocess.std[c] = (float)(1 / p.scale[c]);
        picture->preprocess.mean[c] = (float)(0 - p.shift[c] / p.scale[c]);
    }
}

static void set_size(besra_builder *b, const besra_settings *settings, tf_picture *picture) {
    int64_t *sides[] = {&picture->width, &picture->height};
    picture->has_own_size = picture->resizes || (picture->dims[1] > 0 && picture->dims[2] > 0);
    for (int i = 0; i < 2 && !picture->resizes; i++)
        *sides[i] = picture->dims[2 - i] > 0 ? picture->dims[2 - i]
                    : settings->size.count   ? (int64_t)settings->size.values[i]
                                             : USUAL_SIDE;
    for (int i = 0; i < settings->size.count; i++)
        BESRA_SUPPORT(b, *sides[i] == (int64_t)settings->size.values[i],
                      "was exported for an input of %lldx%lld, and cannot take %gx%g",
                      (long long)picture->width, (long long)picture->height,
                      settings->size.values[0], settings->size.values[1]);
}

void tf_read_picture(tf_translator *t, const besra_settings *settings, tf_picture *picture) {
    cut_loops(t->b, t->graph);
    read_placeholder(t, picture);
    picture->start = (tf_ref){picture->placeholder};
    picture->preprocess = (besra_preprocess){BESRA_RESIZE_STRETCH,
                                             BESRA_CHANNELS_RGB,
                                             {127.5f, 127.5f, 127.5f},
                                             {127.5f, 127.5f, 127.5f},
                                             BESRA_PAD_WITH_MEAN};
    take_over(t, picture);
    set_size(t->b, settings, picture);
    /* Anchors and the window of NMS may read the shape of any tensor on the way. */
    const int64_t dims[] = {1, picture->height, picture->width, picture->dims[3]};
    tf_substitute(t, (tf_ref){picture->placeholder}, tf_new_picture(t, dims));
    tf_substitute(t, picture->start, tf_new_picture(t, dims));
}
