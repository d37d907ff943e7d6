#include "heads/offsets.h"

#define SCORE_NAMES "score|conf|cl|logit"

/* Four logits and four offsets are told apart by their names. */
void besra_match_offsets(const besra_reading *r, besra_blocks *blocks, besra_parts *parts) {
    besra_columns first = besra_take_block(blocks, BESRA_ROLE_RAW, 4);
    besra_columns second = besra_take_scores(blocks, 0);
    parts->boxes = first;
    parts->classes = second;
    if (!first.count || besra_parts_are_distinct(parts)) return;
    bool scores_lead = besra_is_named(r, first.at[0], SCORE_NAMES);
    if (scores_lead == besra_is_named(r, second.at[0], SCORE_NAMES)) parts->boxes.count = 0;
    if (!scores_lead || !parts->boxes.count) return;
    parts->boxes = second;
    parts->classes = first;
}

besra_rows besra_join_offsets(const besra_reading *r, const besra_parts *all) {
    int count = r->evidence->tables.count;
    besra_value **boxes = BESRA_BUILD_NEW(r->b, besra_value *, count);
    besra_value **classes = BESRA_BUILD_NEW(r->b, besra_value *, count);
    for (int i = 0; i < count; i++) {
        besra_rows rows = besra_rows_of_parts(r, &all[i], (besra_level_form){0});
        boxes[i] = besra_split_anchors(r->b, rows.boxes, all->boxes.count / 4);
        classes[i] = besra_split_anchors(r->b, rows.classes, all->boxes.count / 4);
    }
    return (besra_rows){.boxes = besra_build_concat(r->b, boxes, count, 1),
                        .classes = besra_build_concat(r->b, classes, count, 1),
                        .form = {.box = BESRA_CODE_CORNERS},
                        .are_logits = besra_are_logits(all->classes)};
}

besra_value *besra_given_priors(const besra_reading *r, int64_t count) {
    const besra_numbers *given = &r->settings->priors;
    *r->used_settings |= BESRA_USES_PRIORS;
    BESRA_SUPPORT(
        r->b, given->count,
        "its head is an SSD's, with offsets from %lld priors that the file does not hold; "
        "give them with `priors_path=FILE.npy`",
        (long long)count);
    BESRA_EXPECT(r->b, given->count == 4 * count,
                 "%lld priors were given; expected %lld, one for each of its boxes",
                 (long long)given->count / 4, (long long)count);
    float *corners;
    besra_value *priors =
        besra_build_blank(r->b, BESRA_F32, (besra_shape){2, {count, 4}}, &corners);
    besra_priors_to_corners(given->values, count, false, corners);
    besra_in_fractions(r->head);
    return priors;
}

besra_value *besra_apply_priors(const besra_reading *r, besra_ssd_code code, besra_value *offsets,
                                besra_value *priors, const float *usual_variances) {
    const besra_numbers *given = &r->settings->variances;
    *r->used_settings |= BESRA_USES_VARIANCES;
    besra_value *variances =
        besra_build_reals(r->b, given->count ? given->values : usual_variances, 4);
    return besra_build_unprior(r->b, code, offsets, priors, variances);
}
