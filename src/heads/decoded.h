/* A table whose boxes the graph has decoded. If all its columns are explained it can be read,
 * whatever their order, and whether or not its family is known. */
#ifndef BESRA_HEADS_DECODED_H
#define BESRA_HEADS_DECODED_H

#include "heads/table.h"

/* How the graph makes a box of its layers' results. It tells the family. */
typedef enum {
    BESRA_DECODE_DISTANCES,   /* To the four sides: YOLOv8, FCOS. */
    BESRA_DECODE_SQUARED,     /* YOLOv5. */
    BESRA_DECODE_EXPONENTIAL, /* A sigmoid for the centre, and exp for the size: YOLOv3. */
    BESRA_DECODE_OFFSETS,     /* A plain centre, and exp for the size: YOLOX, SSD. */
    BESRA_DECODE_OTHER
} besra_decode_kind;

typedef struct {
    besra_table *table;
    const char *problem; /* What is missing or unexplained; NULL if it can be read. */

    besra_columns box; /* x, y, x, y for corners; otherwise x, y, width, height. */
    bool has_corners, in_fractions;
    besra_decode_kind decode;
    int64_t bins; /* For each of the distances. */
    float point;  /* Where in its cell a box lies if the layers give zeros: 0.5 is the centre. */

    besra_columns objectness, classes; /* The classes are without a softmax's background. */
    bool are_logits, has_background;
    bool gives_best_class; /* Its outputs have each row's best score, and not every class's. */
    float least_score;     /* The graph sets best scores up to this one to 0. */

    /* The angle; or a coefficient for each prototype; or of each keypoint x, y and, with a width of
     * 3, a score. */
    besra_columns extras;
    bool is_rotated;
    const besra_table *prototypes;
    int keypoint_width;
    bool has_keypoint_logits;
} besra_decoded;

#endif
