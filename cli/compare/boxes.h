/* How far two lists of detections differ. */
#ifndef CLI_COMPARE_BOXES_H
#define CLI_COMPARE_BOXES_H

#include <besra/besra.h>

typedef struct {
    size_t paired, only_tested, only_reference;
    size_t
        near_threshold; /* Of the unpaired, those that a slightly lower score would have hidden. */
    double score_sum, most_score, most_corner, least_iou;
} compare_difference;

#define COMPARE_NO_DIFFERENCE ((compare_difference){.least_iou = 1})

/* Each reference box, best first, takes the free box of its class that overlaps it most. */
compare_difference compare_boxes(const besra_detection *tested, size_t tested_count,
                                 const besra_detection *reference, size_t reference_count,
                                 float threshold);
void compare_add(compare_difference *total, const compare_difference *one);
/* For ranking pictures. */
double compare_badness(const compare_difference *difference);

#endif
