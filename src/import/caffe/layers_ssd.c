/* The layers of SSD's fork of Caffe that make up its head. */
#include "import/caffe/layer.h"
#include "import/ssd_layers.h"

static besra_grid grid_of(const besra_value *map) {
    return (besra_grid){.width = (uint32_t)map->shape.dims[BESRA_AXIS_W],
                        .height = (uint32_t)map->shape.dims[BESRA_AXIS_H]};
}

static void prior_box(caffe_translator *t) {
    besra_grid map = grid_of(caffe_map_bottom(t, 0));
    besra_grid image = grid_of(caffe_map_bottom(t, 1));
    int32_t side = besra_attr_int32(&t->attrs, "img_size", 0);
    int32_t width = besra_attr_int32(&t->attrs, "img_w", side);
    int32_t height = besra_attr_int32(&t->attrs, "img_h", side);
    if (width > 0 && height > 0) image = (besra_grid){(uint32_t)width, (uint32_t)height};
    caffe_give(t, 0, besra_build_prior_box(&t->attrs, map, image, BESRA_SSD_OF_CAFFE));
}

static besra_value *as_rows(caffe_translator *t, int bottom, int64_t rows, int64_t columns) {
    besra_value *x = caffe_bottom(t, bottom);
    BESRA_EXPECT(t->b, !x->constant && besra_span(x, 1, x->shape.rank) == rows * columns,
                 "has a bottom of %s; expected %lld numbers for each of %lld priors",
                 besra_shape_format(&x->shape).text, (long long)columns, (long long)rows);
    return besra_build_reshape(t->b, x, (besra_shape){3, {x->shape.dims[0], rows, columns}});
}

/* Class ids are Caffe's labels, so the background stays a class, whose scores become 0. */
static besra_value *without_background(besra_builder *b, besra_value *scores) {
    int64_t count = scores->shape.dims[2];
    float *factors;
    besra_value *mask = besra_build_blank(b, BESRA_F32, (besra_shape){1, {count}}, &factors);
    for (int64_t i = 1; i < count; i++) factors[i] = 1;
    return besra_build_binary(b, BESRA_BINARY_MULTIPLY, scores, mask);
}

/* The default code, which moves each corner of a prior by itself. The engine has no such code. */
static besra_value *moved_corners(besra_builder *b, const besra_prior_rule *rule,
                                  besra_value *offsets, besra_value *priors) {
    BESRA_SUPPORT(b, !rule->y_first, "has `loc_pred_transposed`; expected the code CENTER_SIZE");
    besra_value *variances = besra_build_reals(b, rule->variances, 4);
    offsets = besra_build_binary(b, BESRA_BINARY_MULTIPLY, offsets, variances);
    besra_value *corners = besra_build_binary(b, BESRA_BINARY_ADD, offsets, priors);
    besra_activation clip = {.kind = BESRA_ACT_CLAMP, .a = 0, .b = 1};
    return rule->clips ? besra_build_activate(b, corners, clip) : corners;
}

/* The engine decodes and suppresses, so the layer has no top, and its bottoms are the outputs. */
static void detection_output(caffe_translator *t) {
    besra_builder *b = t->b;
    BESRA_SUPPORT(b, !t->hints->ssd.stated, "is the second of its type; expected one");
    besra_ssd_head *ssd = BESRA_BUILD_NEW(b, besra_ssd_head, 1);
    besra_value *priors = besra_split_prior_boxes(b, caffe_bottom(t, 2), ssd->rule.variances);
    ssd->row_count = priors->shape.dims[0];
    ssd->column_count = besra_attr_int32(&t->attrs, "num_classes", 0);
    besra_value *offsets = as_rows(t, 0, ssd->row_count, 4);
    besra_value *scores = as_rows(t, 1, ssd->row_count, ssd->column_count);
    ssd->head =
        (besra_head){.description = "ssd: Caffe's DetectionOutput", .nms_description = "IoU"};
    besra_read_detection_output(&t->attrs, ssd, BESRA_SSD_OF_CAFFE);
    BESRA_SUPPORT(b, besra_attr_real(&t->attrs, "eta", 1) == 1, "expected an `eta` of 1");
    BESRA_EXPECT(b, ssd->column_count > ssd->has_background, "its only class is the background");
    if (ssd->has_background) scores = without_background(b, scores);
    ssd->head.numbers_background = ssd->has_background;
    ssd->has_background = false;
    if (besra_attr_choice(&t->attrs, "code_type", "CORNER|CENTER_SIZE") == 0) {
        offsets = moved_corners(b, &ssd->rule, offsets, priors);
        priors = NULL;
    }
    t->hints->ssd =
        (besra_ssd_hint){.stated = ssd, .offsets = offsets, .scores = scores, .priors = priors};
    for (int i = 0; i < 2; i++) {
        const char *name = t->net->tops[t->layer->bottoms[i]].name;
        besra_build_output(b, (besra_port){.name = name, .value = caffe_bottom(t, i)});
    }
}

const caffe_layer_type caffe_ssd_layers[] = {
    {"PriorBox", prior_box},
    {"DetectionOutput", detection_output},
    {0},
};
