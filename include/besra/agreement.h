/* How alike two engines' results for the same frames are, for every task. */
#ifndef BESRA_AGREEMENT_H
#define BESRA_AGREEMENT_H

#include <besra/besra.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Start from zeros, and add frames. This struct never changes. */
typedef struct {
    double shared, total; /* The agreement is their ratio, as docs/int8.md defines it. */
    /* The largest differences. For paired detections: 1 less the IoU of their masks, or the ProbIoU
     * of their oriented boxes; and how far apart a keypoint or a 3D box's corner is, in pixels. */
    double max_shape_difference, max_point_distance;
    double max_value_difference; /* Of a class's score, a depth, or an alpha from 0 to 1. */
    /* The pictures of a classifier, or the pixels of class maps; and those with the same class. */
    uint64_t classified, classified_alike;
} besra_agreement;

/* Adds one frame of each. Detections that score under the floor count only as the partners of
 * others. Both must be of one task and one picture, but a frame may have failed. */
BESRA_API besra_status besra_agreement_add(besra_agreement *agreement,
                                           const besra_results *expected, size_t expected_frame,
                                           const besra_results *found, size_t found_frame,
                                           float score_floor, besra_error *error);

#ifdef __cplusplus
}
#endif
#endif
