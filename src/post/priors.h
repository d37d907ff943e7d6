/* The priors of post.h, on the host. Each sets *count; with priors.data NULL it only counts. */
#ifndef BESRA_POST_PRIORS_H
#define BESRA_POST_PRIORS_H

#include <besra/post.h>

#include "base/error.h"

besra_status besra_make_grid_anchors(const besra_grid_anchors *anchors, besra_output priors,
                                     size_t *count, besra_error *error);
besra_status besra_make_prior_boxes(const besra_prior_boxes *boxes, besra_output priors,
                                    size_t *count, besra_error *error);
besra_status besra_make_retina_anchors(const besra_retina_anchors *anchors, besra_output priors,
                                       size_t *count, besra_error *error);

#endif
