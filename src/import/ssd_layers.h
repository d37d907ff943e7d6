/* The layers of SSDs that several formats have: Caffe's PriorBox and DetectionOutput, which
 * OpenCV's text graphs have too, and TensorFlow Lite's TFLite_Detection_PostProcess. */
#ifndef BESRA_IMPORT_SSD_LAYERS_H
#define BESRA_IMPORT_SSD_LAYERS_H

#include "import/attributes.h"
#include "model/hints.h"
#include "model/settings.h"

/* They differ in their defaults, and Caffe truncates the priors' sizes. */
typedef enum { BESRA_SSD_OF_OPENCV, BESRA_SSD_OF_CAFFE } besra_ssd_dialect;

/* Gives a constant of [1,2,4N]: the corners, then the variances of each. */
besra_value *besra_build_prior_box(besra_attributes *attrs, besra_grid map, besra_grid image,
                                   besra_ssd_dialect dialect);
/* From PriorBox layers that were joined: [N,4] corners, and the four variances that they share. */
besra_value *besra_split_prior_boxes(besra_builder *b, const besra_value *joined, float *variances);
/* [N,4] corners, x first, from TensorFlow Lite's anchors of y, x, height and width. */
const float *besra_lite_anchor_corners(besra_builder *b, const besra_value *anchors,
                                       int64_t row_count);

/* These take a head that has its counts of rows and columns. */
void besra_read_detection_output(besra_attributes *attrs, besra_ssd_head *ssd,
                                 besra_ssd_dialect dialect);
void besra_read_lite_post_process(besra_attributes *attrs, besra_ssd_head *ssd);
/* For a file that has priors and variances of its own. */
void besra_refuse_given_priors(besra_builder *b, const besra_settings *settings);

#endif
