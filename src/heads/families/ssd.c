/* SSD: scores whose first column is the background, and boxes that are decoded or are offsets from
 * priors. */
#include "heads/offsets.h"

#define PREPROCESSINGS "tensorflow|ultraface|caffe|caffe-mobilenet|opencv-face"

static bool is_allowed(const besra_reading *r) {
    const besra_decoded *decoded = r->evidence->decoded;
    if (besra_decodes_as(r, BESRA_DECODE_OFFSETS))
        return !decoded->objectness.count && !r->evidence->picks &&
               decoded->classes.count + decoded->has_background > 1;
    const besra_parts *parts = besra_match_tables(r, besra_match_offsets);
    return parts && parts->classes.count > 1 && r->evidence->anchors != 1;
}

/* Raw offsets do not show their order. A softmax goes with x first, and TensorFlow's Object
 * Detection API has sigmoids and y first. Logits may be either's, or RetinaNet's. */
static besra_fit fit(const besra_reading *r) {
    if (!is_allowed(r)) return BESRA_MISFIT;
    if (r->evidence->decoded)
        return besra_fit_of(true,
                            besra_passed(r->evidence->decoded->classes, BESRA_PASSED_SOFTMAX));
    const besra_parts *parts = besra_match_tables(r, besra_match_offsets);
    return besra_fit_of(true,
                        r->hints->y_first || besra_passed(parts->classes, BESRA_PASSED_SOFTMAX));
}

static besra_fit ordered_fit(const besra_reading *r) { return besra_fit_of(is_allowed(r), false); }

static void add_rows(const besra_reading *r, besra_rows rows, besra_columns scores, bool y_first) {
    if (rows.are_logits && !y_first) {
        rows.classes = BESRA_BUILD(r->b, softmax, &(besra_along_attrs){2}, rows.classes);
        rows.are_logits = false;
    }
    scores.at[0]->role = BESRA_ROLE_BACKGROUND;
    rows.classes = besra_without_class(r->b, rows.classes, 0);
    besra_read_rows(r, rows);
    r->head->has_background = true;
}

static void read_decoded(const besra_reading *r, bool y_first) {
    const besra_decoded *decoded = r->evidence->decoded;
    if (besra_passed(decoded->classes, BESRA_PASSED_SOFTMAX)) {
        besra_read_decoded(r);
        return;
    }
    if (decoded->in_fractions) besra_in_fractions(r->head);
    for (int i = 0; i < r->evidence->decoded_count; i++)
        add_rows(r, besra_rows_of_decoded(r, &decoded[i]), decoded[i].classes, y_first);
}

static void read_ssd(const besra_reading *r, bool y_first) {
    static const float variances[] = {0.1f, 0.1f, 0.2f, 0.2f};
    if (y_first) {
        r->head->description = "ssd: y first";
        r->head->score.value = 0.3f;
        r->head->overlap.threshold = 0.6f;
        r->head->best_class = false;
    }
    if (r->evidence->decoded) {
        read_decoded(r, y_first);
        return;
    }
    const besra_parts *parts = besra_match_tables(r, besra_match_offsets);
    besra_rows rows = besra_join_offsets(r, parts);
    rows.boxes =
        besra_apply_priors(r, y_first ? BESRA_SSD_TF_CENTRE : BESRA_SSD_CENTRE_SIZE, rows.boxes,
                           besra_given_priors(r, rows.boxes->shape.dims[1]), variances);
    add_rows(r, rows, parts->classes, y_first);
}

static void read_head(const besra_reading *r) { read_ssd(r, r->hints->y_first); }
static void read_x_first(const besra_reading *r) { read_ssd(r, false); }
static void read_y_first(const besra_reading *r) { read_ssd(r, true); }

const besra_family besra_family_ssd = {
    .name = "ssd",
    .description = "ssd",
    .fit = fit,
    .read = read_head,
    .preprocessings = PREPROCESSINGS,
    .score_threshold = 0.5f,
    .iou_threshold = 0.45f,
    .best_class = true,
};

const besra_family besra_family_ssd_xy = {
    .name = "ssd-xy",
    .description = "ssd: x first",
    .condition = "for an SSD from Caffe or PyTorch, with the background first",
    .fit = ordered_fit,
    .read = read_x_first,
    .preprocessings = PREPROCESSINGS,
    .score_threshold = 0.5f,
    .iou_threshold = 0.45f,
    .best_class = true,
};

const besra_family besra_family_ssd_yx = {
    .name = "ssd-yx",
    .description = "ssd: y first",
    .condition = "for one from TensorFlow's Object Detection API",
    .fit = ordered_fit,
    .read = read_y_first,
    .preprocessings = PREPROCESSINGS,
    .score_threshold = 0.5f,
    .iou_threshold = 0.45f,
    .best_class = true,
};
