/* How a network's tensors become results. */
#ifndef BESRA_MODEL_HEAD_H
#define BESRA_MODEL_HEAD_H

#include "post/level.h"

enum { BESRA_HEAD_MAX_FIELDS = 4 };

typedef enum {
    BESRA_HEAD_KEYPOINTS,
    /* `count` weights of the map's channels, whose sum is the mask's logit. With a count of 0 it
     * has no plane, and each row's logits are the channel of the row's number. */
    BESRA_HEAD_MASK,
    /* One number, in radians. The row's box is turned by it about its centre. */
    BESRA_HEAD_ANGLE,
    /* CenterNet3D's, one item of 12 raw numbers: depth 1, rotation 8, height, width and length.
     * CenterTrack's goes on with the offset of the 3D centre, and then its motion. */
    BESRA_HEAD_BOX_3D,
    BESRA_HEAD_MOTION /* CenterTrack's alone: x and y to the previous frame's place, in cells. */
} besra_head_field_kind;

/* What each row has beside its box and scores: `count` items of `width` numbers. A keypoint is x
 * and y, and with a width of 3 a score. */
typedef struct {
    besra_head_field_kind kind;
    int count, width;
    bool is_decoded;      /* They are in the boxes' units. */
    float cells_per_unit; /* Otherwise: x = (t * cells_per_unit + column + shift) * cell_size[0]. */
    float shift;
    bool has_logits; /* The scores need a sigmoid. */
} besra_head_field;

typedef struct {
    besra_level_form form;
    bool anchors_in_cells; /* For Darknet's importer. Otherwise they are in the network's pixels. */
    bool anchors_apart;
    int32_t columns, cell_count;
    float cell_size[2];
    int planes[BESRA_PLANE_COUNT];           /* Among the graph's planes. */
    int field_planes[BESRA_HEAD_MAX_FIELDS]; /* Likewise: [B, cells, anchors, count * width]. */
} besra_head_level;

/* A dense map that spans the network's input: mask prototypes, semantic classes, depth or alpha.
 * A classifier's scores are a map of one cell. */
typedef struct {
    int plane; /* Among the graph's planes: [B, height * width, 1, channels]. */
    int32_t width, height, channels; /* No channels, no map. */
    /* Not 0 if the network's own output is the plane resized to this, by bilinear steps. */
    int32_t enlarged_width, enlarged_height;
    bool enlarges_with_aligned_corners;
} besra_head_map;

/* Where a graph of one size holds the head's numbers. */
typedef struct {
    besra_head_level *levels;
    int level_count;
    besra_head_map map;
    float unit[2];       /* The input's width and height in the units of the boxes. */
    const char *problem; /* Why this graph cannot detect, or NULL. */
} besra_head_layout;

/* Where a field starts in a table that is one of the tail's outputs. No width, no field. */
typedef struct {
    int output, first, width;
} besra_column;

/* The finished boxes of one image. Without a count, a negative class marks padding. */
typedef struct {
    besra_column boxes, scores, classes, count;
    bool has_background;
    int32_t background;
} besra_final_rows;

typedef struct {
    const char *kind; /* NULL if there is no head. */
    const char *description, *nms_description, *warning;
    const char *columns; /* What each output's columns are, a line for each; or NULL. */
    const char *problem; /* Why there is none, if there is more to say. */
    /* The known preprocessings that its family uses, by name, between |. NULL if it tells none. */
    const char *preprocessings;
    bool has_queries; /* It is a transformer's. */
    /* The network has a class for the background, at this index, which results leave out. */
    bool has_background;
    int32_t background;
    bool numbers_background; /* Instead it is class 0, as in Caffe, and never has a detection. */
    int class_count;         /* 0 if the model does not tell. */
    float unit[2];           /* The input's width and height in the units of the boxes. */

    besra_head_level *levels;
    int level_count;
    bool from_tail; /* Then it has rows, and no levels. */
    besra_final_rows rows;
    bool takes_thresholds; /* The tail's NMS follows besra_tail.thresholds. */
    float least_score;     /* The tail drops scores up to this one. */

    besra_head_field fields[BESRA_HEAD_MAX_FIELDS];
    int field_count;
    /* Its second input is the previous frame, and a third is a heat map that is left at zero. Its
     * first field ends with a motion. */
    bool takes_previous_frame;
    bool hides_angle; /* It serves NMS and the enclosing box, and is left out of the results. */

    besra_head_map map;
    /* BESRA_TASK_CLASSIFY, _SEMANTIC, _DEPTH or _MATTE for a head that is its map, and has no
     * levels. Otherwise BESRA_TASK_NONE, and the fields tell the task. A classifier's map holds
     * probabilities, and a matte's 0..1. A semantic map holds a score for each class. */
    besra_task map_task;
    bool map_holds_ids;      /* The network gives class ids, so a pixel takes the nearest one. */
    float map_threshold;     /* Class 1 is above this, in a semantic map of one score. */
    bool map_aligns_corners; /* Its framework resizes it to the picture so. */

    besra_threshold score;
    besra_overlap_rule overlap;
    uint32_t top_k, top_k_per_class, max_detections; /* 0 if the model sets none. */
    bool best_class, agnostic, sorts_corners;
    uint32_t max_per_class; /* It goes with the model's max_detections. 0 if it sets none. */
} besra_head;

/* What applies unless the caller sets a limit. */
static inline uint32_t besra_head_max_detections(const besra_head *head, uint32_t asked) {
    enum { USUAL_MAX_DETECTIONS = 300 };
    if (asked != BESRA_MODELS_OWN) return asked;
    return head->max_detections ? head->max_detections : USUAL_MAX_DETECTIONS;
}

#endif
