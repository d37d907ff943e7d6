/* PaddleDetection's PP-YOLOE and PicoDet, which take a scale factor beside the picture; and
 * PP-YOLOE cut before its decode. */
#include "heads/family.h"

enum { PPYOLOE_BINS = 17, PICODET_BINS = 8 };

static void match(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    (void)r;
    parts->boxes = besra_take_block(blocks, BESRA_ROLE_RAW, (int64_t)4 * PPYOLOE_BINS);
    parts->classes = besra_take_scores(blocks, 0);
}

static besra_fit ppyoloe_fit(const besra_reading *r) {
    if (besra_decodes_as(r, BESRA_DECODE_DISTANCES))
        return besra_fit_of(true, r->hints->takes_scale_factor &&
                                      r->evidence->decoded->bins != PICODET_BINS);
    const besra_parts *parts = besra_match_levels(r, match, 1);
    return besra_fit_of(parts, parts && besra_parts_are_distinct(parts));
}

static void ppyoloe_read(const besra_reading *r) {
    if (r->evidence->decoded) {
        besra_read_decoded(r);
        return;
    }
    r->head->preprocessings = "picodet|unit-stretch|ultralytics"; /* YOLOv6 has as many bins. */
    besra_read_levels(r, match,
                      (besra_level_form){.box = BESRA_YOLO_DISTANCES, .bins = PPYOLOE_BINS});
}

static besra_fit picodet_fit(const besra_reading *r) {
    const besra_decoded *decoded = r->evidence->decoded;
    bool is_picodet = r->hints->takes_scale_factor && decoded && decoded->bins == PICODET_BINS;
    return besra_fit_of(is_picodet || (decoded && r->evidence->picks), is_picodet);
}

const besra_family besra_family_ppyoloe = {
    .name = "ppyoloe",
    .description = "ppyoloe: PP-YOLOE or PP-YOLOE+",
    .condition = "for PP-YOLOE, with the box before the classes",
    .fit = ppyoloe_fit,
    .read = ppyoloe_read,
    .preprocessings = "picodet|unit-stretch",
    .score_threshold = 0.25f,
    .iou_threshold = 0.7f,
    .best_class = true,
};

const besra_family besra_family_picodet_nms = {
    .name = "picodet-nms",
    .description = "picodet-nms",
    .fit = picodet_fit,
    .read = besra_read_decoded,
    .preprocessings = "picodet",
    .score_threshold = 0.35f,
    .iou_threshold = 0.6f,
};
