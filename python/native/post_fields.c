#include "post_fields.h"

#include "arrays.h"

static const choice box_format_choices[] = {
    {"corners", BESRA_BOXES_CORNERS}, {"centre", BESRA_BOXES_CENTRE}, {0}};
static const choice code_choices[] = {{"corner", BESRA_SSD_CORNER},
                                      {"centre-size", BESRA_SSD_CENTRE_SIZE},
                                      {"corner-size", BESRA_SSD_CORNER_SIZE},
                                      {"tf-centre", BESRA_SSD_TF_CENTRE},
                                      {0}};
static const choice function_choices[] = {{"raw", BESRA_SCORES_RAW},
                                          {"sigmoid", BESRA_SCORES_SIGMOID},
                                          {"softmax", BESRA_SCORES_SOFTMAX},
                                          {0}};
static const choice box_choices[] = {{"exponential", BESRA_YOLO_EXPONENTIAL},
                                     {"squared", BESRA_YOLO_SQUARED},
                                     {"gaussian", BESRA_YOLO_GAUSSIAN},
                                     {"offsets", BESRA_YOLO_OFFSETS},
                                     {"distances", BESRA_YOLO_DISTANCES},
                                     {"decoded", BESRA_YOLO_DECODED},
                                     {0}};
static const choice layout_choices[] = {
    {"afhw", BESRA_YOLO_AFHW}, {"hwaf", BESRA_YOLO_HWAF}, {"ahwf", BESRA_YOLO_AHWF}, {0}};
static const choice overlap_choices[] = {{"iou", BESRA_OVERLAP_IOU},
                                         {"distance", BESRA_OVERLAP_DISTANCE},
                                         {"none", BESRA_OVERLAP_NONE},
                                         {0}};
static const choice sides_choices[] = {{"continuous", BESRA_SIDES_CONTINUOUS},
                                       {"plus-one", BESRA_SIDES_PLUS_ONE},
                                       {"plus-one-in-areas", BESRA_SIDES_PLUS_ONE_IN_AREAS},
                                       {0}};
static const choice soft_choices[] = {
    {"linear", BESRA_SOFT_LINEAR}, {"gaussian", BESRA_SOFT_GAUSSIAN}, {0}};
const choice preset_choices[] = {
    {"batched-trt", BESRA_NMS_BATCHED_TRT}, {"efficient-trt", BESRA_NMS_EFFICIENT_TRT},
    {"ssd-trt", BESRA_NMS_SSD_TRT},         {"onnx", BESRA_NMS_ONNX},
    {"torchvision", BESRA_NMS_TORCHVISION}, {0}};

#define STRUCT besra_grid_anchors
const field grid_anchor_fields[] = {FIELD(level_count),
                                    FIELD(grids),
                                    FIELD(aspect_ratios),
                                    FIELD(aspect_ratio_count),
                                    FIELD(min_size),
                                    FIELD(max_size),
                                    {0}};
#undef STRUCT

#define STRUCT besra_prior_boxes
const field prior_box_fields[] = {FIELD(size_count),
                                  FIELD(min_sizes),
                                  FIELD(max_sizes),
                                  FIELD(aspect_ratios),
                                  FIELD(aspect_ratio_count),
                                  FIELD(flip),
                                  FIELD(clip),
                                  FIELD(grid),
                                  FIELD(image),
                                  FIELD(step_x),
                                  FIELD(step_y),
                                  FIELD(offset),
                                  {0}};
#undef STRUCT

#define STRUCT besra_retina_anchors
const field retina_anchor_fields[] = {
    FIELD(size_count), FIELD(sizes), FIELD(aspect_ratios), FIELD(aspect_ratio_count),
    FIELD(round),      FIELD(grid),  FIELD(step_x),        FIELD(step_y),
    FIELD(offset),     {0}};
#undef STRUCT

#define STRUCT besra_ssd_decode
const field ssd_fields[] = {CHOICE(type, type_choices),
                            FIELD(batch),
                            FIELD(prior_count),
                            FIELD(boxes_per_prior),
                            CHOICE(code, code_choices),
                            CHOICE(prior_format, box_format_choices),
                            FIELD(priors_per_image),
                            FIELD(variance),
                            FIELD(offsets),
                            FIELD(priors),
                            FIELD(variances),
                            FIELD(boxes),
                            FIELD(clip),
                            {0}};
#undef STRUCT

#define STRUCT besra_score_decode
const field score_fields[] = {CHOICE(type, type_choices),
                              CHOICE(function, function_choices),
                              FIELD(class_count),
                              FIELD(row_count),
                              FIELD(logits),
                              FIELD(scores),
                              {0}};
#undef STRUCT

#define STRUCT besra_yolo_decode
const field yolo_fields[] = {CHOICE(type, type_choices),
                             FIELD(batch),
                             FIELD(class_count),
                             FIELD(grid),
                             CHOICE(layout, layout_choices),
                             CHOICE(box, box_choices),
                             CHOICE(class_function, function_choices),
                             FIELD(activated),
                             FIELD(no_objectness),
                             FIELD(bins),
                             FIELD(scale_xy),
                             FIELD(stride_x),
                             FIELD(stride_y),
                             FIELD(anchor_count),
                             FIELD(anchors),
                             FIELD(first_row),
                             FIELD(row_count),
                             FIELD(head),
                             FIELD(boxes),
                             FIELD(scores),
                             {0}};
#undef STRUCT

#define STRUCT besra_centernet_decode
const field centernet_fields[] = {CHOICE(type, type_choices),
                                  FIELD(batch),
                                  FIELD(class_count),
                                  FIELD(grid),
                                  FIELD(activated),
                                  FIELD(stride),
                                  FIELD(heat),
                                  FIELD(sizes),
                                  FIELD(offsets),
                                  FIELD(boxes),
                                  FIELD(scores),
                                  {0}};
#undef STRUCT

#define STRUCT besra_compaction
const field compaction_fields[] = {CHOICE(type, type_choices),
                                   FIELD(batch),
                                   FIELD(row_count),
                                   FIELD(column_count),
                                   FIELD(first_tested),
                                   FIELD(tested_count),
                                   FIELD(inclusive),
                                   FIELD(threshold),
                                   FIELD(capacity),
                                   FIELD(rows),
                                   FIELD(counts),
                                   FIELD(kept),
                                   FIELD(indices),
                                   FIELD(truncated),
                                   FIELD(workspace),
                                   {0}};
#undef STRUCT

#define STRUCT besra_nms_options
const field nms_option_fields[] = {CHOICE(box_format, box_format_choices),
                                   FIELD(scores_by_class),
                                   FIELD(logits),
                                   FIELD(score_threshold),
                                   FIELD(score_inclusive),
                                   FIELD(background_class),
                                   FIELD(best_class),
                                   FIELD(top_k_per_class),
                                   FIELD(top_k),
                                   CHOICE(overlap, overlap_choices),
                                   FIELD(iou_threshold),
                                   FIELD(iou_inclusive),
                                   FIELD(beta),
                                   CHOICE(sides, sides_choices),
                                   FIELD(sort_corners),
                                   FIELD(agnostic),
                                   CHOICE(soft, soft_choices),
                                   FIELD(soft_sigma),
                                   FIELD(max_per_class),
                                   FIELD(max_detections),
                                   FIELD(clip),
                                   FIELD(padding_class),
                                   CHOICE(class_type, type_choices),
                                   FIELD(skip_outside),
                                   {0}};
#undef STRUCT

#define STRUCT besra_nms_options
const field nms_shape_fields[] = {CHOICE(type, type_choices), FIELD(batch),
                                  FIELD(box_count),           FIELD(class_count),
                                  FIELD(boxes_per_class),     {0}};
#undef STRUCT

#define STRUCT besra_nms_arrays
const field nms_array_fields[] = {FIELD(boxes),        FIELD(scores),
                                  FIELD(class_ids),    FIELD(box_counts),
                                  FIELD(counts),       FIELD(truncated),
                                  FIELD(kept_boxes),   FIELD(kept_scores),
                                  FIELD(kept_classes), FIELD(kept_indices),
                                  FIELD(ssd_rows),     FIELD(onnx_rows),
                                  FIELD(workspace),    {0}};
#undef STRUCT
