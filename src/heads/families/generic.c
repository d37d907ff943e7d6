/* Decoded boxes whose columns are all explained, of no family that Besra knows. */
#include "heads/family.h"

/* Heads with priors may give the background a sigmoid of its own, or need a softmax. */
static bool may_have_background(const besra_evidence *evidence) {
    const besra_decoded *decoded = evidence->decoded;
    return decoded->decode == BESRA_DECODE_OFFSETS && !evidence->picks &&
           !decoded->objectness.count && !decoded->classes.at[0]->factor.layer &&
           !besra_passed(decoded->classes, BESRA_PASSED_SOFTMAX) && decoded->classes.count > 1;
}

static besra_fit fit(const besra_reading *r) {
    return besra_fit_of(r->evidence->decoded && !may_have_background(r->evidence), true);
}

const besra_family besra_family_generic = {
    .name = "generic",
    .description = "generic: decoded boxes",
    .fit = fit,
    .read = besra_read_decoded,
    .score_threshold = 0.25f,
    .iou_threshold = 0.45f,
    .best_class = true,
};
