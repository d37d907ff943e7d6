/* The heads that give a tensor of scores and one of boxes or offsets: SSD and RetinaNet. */
#include "heads/family.h"
#include "post/priors.h"

enum { RETINA_LEVELS = 5, RETINA_ANCHORS = 9 };

typedef struct {
    besra_value *boxes, *scores; /* [B,N,4] and [B,N,C] */
} output_pair;

static bool holds_scores(const besra_port *port) {
    besra_place origin = besra_trace((besra_place){port->value});
    return origin.passed_sigmoid || besra_made_by(origin.value, &besra_op_softmax) ||
           strstr(port->name, "score") || strstr(port->name, "conf") || strstr(port->name, "cl") ||
           strstr(port->name, "logit");
}

/* As [B,N,fields], or NULL. Graphs that were converted from Caffe have flat outputs. */
static besra_value *output_as_table(const besra_reading *r, int index) {
    besra_value *output = NULL;
    for (int rank = 2; rank <= 4 && !output; rank++)
        output = besra_output_of_rank(r->hints, index, rank);
    if (!output) return NULL;
    const besra_shape *shape = &output->shape;
    const int64_t *dims = shape->dims;
    int64_t priors = r->settings->priors.count / 4;
    if (shape->rank == 2 && priors && dims[0] != priors && dims[1] % priors == 0)
        return besra_build_reshape(r->b, output,
                                   (besra_shape){3, {dims[0], priors, dims[1] / priors}});
    if (shape->rank < 4) return besra_build_rank(r->b, output, 3);
    if (dims[2] != 1) return NULL;
    return besra_build_reshape(r->b, output, (besra_shape){3, {dims[0], dims[1], dims[3]}});
}

static bool find_pair(const besra_reading *r, output_pair *pair) {
    if (r->hints->output_count != 2) return false;
    besra_value *both[] = {output_as_table(r, 0), output_as_table(r, 1)};
    if (!both[0] || !both[1]) return false;
    bool scores_first = both[0]->shape.dims[2] != 4 ||
                        (both[1]->shape.dims[2] == 4 && !holds_scores(&r->hints->outputs[1]));
    *pair = (output_pair){both[scores_first], both[!scores_first]};
    const int64_t *dims = pair->scores->shape.dims;
    return besra_shape_equal(&pair->boxes->shape, &(besra_shape){3, {dims[0], dims[1], 4}});
}

static int64_t retina_rows(const besra_hints *hints) {
    int64_t rows = 0;
    for (int level = 0; level < RETINA_LEVELS; level++)
        rows += RETINA_ANCHORS * besra_cells_at(hints, 8 << level);
    return rows;
}

/* Some exports give the five maps of classes, then the five of offsets. */
static bool join_retina_maps(const besra_reading *r, output_pair *pair) {
    besra_value *parts[2 * RETINA_LEVELS];
    if (r->hints->output_count != 2 * RETINA_LEVELS) return false;
    for (int i = 0; i < 2 * RETINA_LEVELS; i++) {
        besra_value *map = besra_output_of_rank(r->hints, i, 4);
        int64_t cells = besra_cells_at(r->hints, 8 << i % RETINA_LEVELS);
        if (!map) return false;
        int64_t fields =
            i < RETINA_LEVELS ? r->hints->outputs[0].value->shape.dims[1] / RETINA_ANCHORS : 4;
        if (map->shape.dims[1] != RETINA_ANCHORS * fields ||
            map->shape.dims[2] * map->shape.dims[3] != cells ||
            map->shape.dims[0] != r->hints->outputs[0].value->shape.dims[0])
            return false;
        parts[i] = besra_build_reshape(
            r->b, besra_build_move_axis(r->b, map, 1, 3),
            (besra_shape){3, {map->shape.dims[0], cells * RETINA_ANCHORS, fields}});
    }
    *pair = (output_pair){besra_build_concat(r->b, parts + RETINA_LEVELS, RETINA_LEVELS, 1),
                          besra_build_concat(r->b, parts, RETINA_LEVELS, 1)};
    return true;
}

static bool is_decoded(const output_pair *pair) {
    return besra_follows_activation(pair->boxes, BESRA_ACT_EXP);
}

static besra_fit retina_fit(const besra_reading *r) {
    output_pair pair;
    if (!find_pair(r, &pair) && !join_retina_maps(r, &pair)) return BESRA_MISFIT;
    if (pair.boxes->shape.dims[1] == retina_rows(r->hints))
        return r->settings->priors.count ? BESRA_READABLE : BESRA_FITS;
    return r->settings->priors.count ? BESRA_READABLE : BESRA_MISFIT;
}

static besra_fit ssd_fit(const besra_reading *r) {
    output_pair pair;
    if (!find_pair(r, &pair) || pair.scores->shape.dims[2] < 2) return BESRA_MISFIT;
    return retina_fit(r) == BESRA_FITS ? BESRA_READABLE : BESRA_FITS;
}

/* As torchvision makes them: three sizes in whole pixels, by three ratios. */
static besra_value *retina_anchors(const besra_reading *r) {
    static const float ratios[] = {0.5f, 1, 2};
    float *next;
    besra_value *anchors =
        besra_build_blank(r->b, BESRA_F32, (besra_shape){2, {retina_rows(r->hints), 4}}, &next);
    for (int level = 0; level < RETINA_LEVELS; level++) {
        int64_t width = r->hints->width, height = r->hints->height;
        int64_t columns = besra_ceil_div(width, 8 << level),
                rows = besra_ceil_div(height, 8 << level), across = width / columns,
                down = height / rows;
        float base = (float)(32 << level),
              sizes[] = {base, floorf(base * 1.259921f), floorf(base * 1.587401f)};
        besra_retina_anchors tiles = {
            sizeof tiles,  3,          sizes, ratios, 3, 1, {(uint32_t)columns, (uint32_t)rows},
            (float)across, (float)down};
        size_t count;
        BESRA_BUILD_CHECK(
            r->b, besra_make_retina_anchors(
                      &tiles, (besra_output){next, (size_t)(columns * rows) * RETINA_ANCHORS * 16},
                      &count, r->b->error));
        next += 4 * count;
    }
    return anchors;
}

static besra_value *given_priors(const besra_reading *r, int64_t count) {
    const besra_numbers *given = &r->settings->priors;
    if (given->count == 0)
        BESRA_BUILD_FAIL(r->b, BESRA_ERR_UNSUPPORTED,
                         "its head is an SSD's, with offsets from %lld priors that the file does "
                         "not hold; give them with `priors_path=FILE.npy`",
                         (long long)count);
    if (given->count != 4 * count)
        BESRA_BUILD_FAIL(r->b, BESRA_ERR_MALFORMED,
                         "%lld priors were given; expected %lld, one for each of its boxes",
                         (long long)given->count / 4, (long long)count);
    float *corners;
    besra_value *priors =
        besra_build_blank(r->b, BESRA_F32, (besra_shape){2, {count, 4}}, &corners);
    besra_priors_to_corners(given->values, count, false, corners);
    besra_in_fractions(r->head);
    return priors;
}

static besra_value *decode(const besra_reading *r, besra_ssd_code code, besra_value *offsets,
                           besra_value *priors, const float *usual_variances) {
    const float *variances =
        r->settings->variances.count ? r->settings->variances.values : usual_variances;
    return besra_build_unprior(r->b, code, offsets, priors, besra_build_reals(r->b, variances, 4));
}

static void retina_read(const besra_reading *r) {
    output_pair pair;
    if (!find_pair(r, &pair) && !join_retina_maps(r, &pair)) return;
    if (!is_decoded(&pair))
        pair.boxes = decode(r, BESRA_SSD_CENTRE_SIZE, pair.boxes,
                            r->settings->priors.count ? given_priors(r, pair.boxes->shape.dims[1])
                                                      : retina_anchors(r),
                            (const float[]){1, 1, 1, 1});
    besra_add_rows(
        r->b, r->hints,
        (besra_rows){{pair.boxes, NULL, pair.scores}, {BESRA_CODE_CORNERS}, .expects_logits = true},
        r->head);
}

/* Offsets with y first are the TensorFlow Object Detection API's, whose scores are sigmoids. */
static void read_ssd(const besra_reading *r, bool y_first) {
    output_pair pair;
    if (!find_pair(r, &pair)) return;
    if (!is_decoded(&pair) || r->settings->priors.count)
        pair.boxes = decode(r, y_first ? BESRA_SSD_TF_CENTRE : BESRA_SSD_CENTRE_SIZE, pair.boxes,
                            given_priors(r, pair.boxes->shape.dims[1]),
                            (const float[]){0.1f, 0.1f, 0.2f, 0.2f});
    else if (!besra_boxes_are_pixels(pair.boxes, false))
        besra_in_fractions(r->head);
    besra_place origin = besra_trace((besra_place){pair.scores});
    bool are_logits = !origin.passed_sigmoid && besra_made_by(origin.value, &besra_op_conv);
    if (are_logits && !y_first)
        pair.scores = BESRA_BUILD(r->b, softmax, &(besra_along_attrs){2}, pair.scores);
    besra_add_rows(r->b, r->hints,
                   (besra_rows){{pair.boxes, NULL, besra_without_class(r->b, pair.scores, 0)},
                                {BESRA_CODE_CORNERS},
                                .expects_logits = are_logits && y_first,
                                .as_given = true},
                   r->head);
    r->head->has_background = true;
    if (!y_first) return;
    r->head->description = "ssd: y first";
    r->head->score.value = 0.3f;
    r->head->overlap.threshold = 0.6f;
    r->head->best_class = false;
}

static void ssd_read(const besra_reading *r) { read_ssd(r, r->hints->y_first); }
static void ssd_xy_read(const besra_reading *r) { read_ssd(r, false); }
static void ssd_yx_read(const besra_reading *r) { read_ssd(r, true); }

/* Raw offsets do not show their order, so these two are only ever named. */
static besra_fit named_ssd_fit(const besra_reading *r) {
    return r->settings->head && ssd_fit(r) ? BESRA_READABLE : BESRA_MISFIT;
}

#define SSD_PREPROCESSINGS "tensorflow|ultraface|caffe|caffe-mobilenet|opencv-face"

const besra_family besra_prior_families[] = {
    {"ssd", "ssd", ssd_fit, ssd_read, SSD_PREPROCESSINGS, 0.5f, 0.45f, true},
    {"ssd-xy", "ssd: x first", named_ssd_fit, ssd_xy_read, SSD_PREPROCESSINGS, 0.5f, 0.45f, true},
    {"ssd-yx", "ssd: y first", named_ssd_fit, ssd_yx_read, SSD_PREPROCESSINGS, 0.5f, 0.45f, true},
    {"retinanet", "retinanet", retina_fit, retina_read, "imagenet", 0.3f, 0.5f},
    {0},
};
