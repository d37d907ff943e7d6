#include "base/sized.h"
#include "post/priors.h"

static besra_status check_outputs(besra_output priors, size_t *count, besra_error *error) {
    BESRA_REQUIRE(error, count, "count is NULL");
    BESRA_REQUIRE(error, (uintptr_t)priors.data % sizeof(float) == 0,
                  "priors.data is not aligned to 4 bytes");
    *count = 0;
    return BESRA_OK;
}

besra_status besra_priors_grid_anchors(const besra_grid_anchors *anchors, besra_output priors,
                                       size_t *count, besra_error *error) {
    besra_grid_anchors given = {0};
    BESRA_TRY(check_outputs(priors, count, error));
    BESRA_TRY(besra_sized_read(&given, sizeof given, anchors, "anchors", error));
    return besra_make_grid_anchors(&given, priors, count, error);
}

besra_status besra_priors_prior_boxes(const besra_prior_boxes *boxes, besra_output priors,
                                      size_t *count, besra_error *error) {
    besra_prior_boxes given = {0};
    BESRA_TRY(check_outputs(priors, count, error));
    BESRA_TRY(besra_sized_read(&given, sizeof given, boxes, "boxes", error));
    return besra_make_prior_boxes(&given, priors, count, error);
}

besra_status besra_priors_retina_anchors(const besra_retina_anchors *anchors, besra_output priors,
                                         size_t *count, besra_error *error) {
    besra_retina_anchors given = {0};
    BESRA_TRY(check_outputs(priors, count, error));
    BESRA_TRY(besra_sized_read(&given, sizeof given, anchors, "anchors", error));
    return besra_make_retina_anchors(&given, priors, count, error);
}
