/* NanoDet, NanoDet-Plus and PicoDet: eight bins for each side. NanoDet-Plus measures from the
 * cell's corner, and the others from its centre. */
#include "heads/family.h"

enum { BINS = 8, NANODET_LEVELS = 3, OTHERS_LEVELS = 4 };

/* Without a sigmoid, the classes and the bins after them are one block. */
static void match(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    (void)r;
    parts->boxes = besra_take_block(blocks, BESRA_ROLE_RAW, (int64_t)4 * BINS);
    parts->classes = besra_take_scores(blocks, 0);
    if (parts->boxes.count || !besra_are_logits(parts->classes) ||
        parts->classes.count <= (int64_t)4 * BINS)
        return;
    parts->boxes = parts->classes;
    parts->classes = besra_split_block(&parts->boxes, parts->boxes.count - (int64_t)4 * BINS);
}

static besra_fit fit_with(const besra_reading *r, int levels, bool has_one_output) {
    const besra_parts *parts = besra_match_levels(r, match, 1);
    if (!parts || r->evidence->level_count < 2) return BESRA_MISFIT;
    bool is_one_block = besra_are_logits(parts->classes) &&
                        parts->classes.at + parts->classes.count == parts->boxes.at;
    bool is_clear =
        is_one_block ? parts->boxes.at[0]->output != parts->classes.at[0]->output || has_one_output
                     : besra_parts_are_distinct(parts);
    return besra_fit_of(true, is_clear && r->evidence->level_count == levels &&
                                  (r->hints->output_count == 1) == has_one_output);
}

static besra_fit nanodet_fit(const besra_reading *r) { return fit_with(r, NANODET_LEVELS, false); }
static besra_fit picodet_fit(const besra_reading *r) { return fit_with(r, OTHERS_LEVELS, false); }
static besra_fit plus_fit(const besra_reading *r) { return fit_with(r, OTHERS_LEVELS, true); }

static void read_from_centre(const besra_reading *r) {
    besra_read_levels(r, match, (besra_level_form){.box = BESRA_YOLO_DISTANCES, .bins = BINS});
}

static void read_from_corner(const besra_reading *r) {
    besra_read_levels(
        r, match,
        (besra_level_form){.box = BESRA_YOLO_DISTANCES, .bins = BINS, .point_shift = -0.5f});
}

const besra_family besra_family_nanodet = {
    .name = "nanodet",
    .description = "nanodet",
    .condition = "for NanoDet",
    .fit = nanodet_fit,
    .read = read_from_centre,
    .preprocessings = "nanodet",
    .score_threshold = 0.35f,
    .iou_threshold = 0.6f,
    .best_class = true,
};

const besra_family besra_family_nanodet_plus = {
    .name = "nanodet-plus",
    .description = "nanodet-plus",
    .condition = "for NanoDet-Plus",
    .fit = plus_fit,
    .read = read_from_corner,
    .preprocessings = "nanodet-plus",
    .score_threshold = 0.35f,
    .iou_threshold = 0.6f,
    .best_class = true,
};

const besra_family besra_family_picodet = {
    .name = "picodet",
    .description = "picodet",
    .condition = "for PicoDet",
    .fit = picodet_fit,
    .read = read_from_centre,
    .preprocessings = "picodet",
    .score_threshold = 0.35f,
    .iou_threshold = 0.6f,
    .best_class = true,
};
