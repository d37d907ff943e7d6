/* A family of heads: how it is told from the evidence, and how it is read. CONTRIBUTING.md has a
 * worked example. */
#ifndef BESRA_HEADS_FAMILY_H
#define BESRA_HEADS_FAMILY_H

#include "heads/evidence.h"
#include "heads/rows.h"

/* The settings that only some heads have a use for. */
enum {
    BESRA_USES_ANCHORS = 1,
    BESRA_USES_PRIORS = 2,
    BESRA_USES_VARIANCES = 4,
    BESRA_USES_CAMERA = 8
};

typedef struct {
    besra_builder *b;
    const besra_hints *hints;
    const besra_settings *settings;
    const besra_evidence *evidence;
    besra_task task; /* As the file says, or else the user; none if neither does. */
    besra_head *head;
    unsigned *used_settings;
} besra_reading;

/* A family that the evidence allows can be named. Only one that the evidence shows is taken
 * without being named. */
typedef enum { BESRA_MISFIT, BESRA_ALLOWED, BESRA_SHOWN } besra_fit;

typedef struct {
    const char *name, *description;
    const char *condition; /* What must be true for it to be named, where it is only allowed. */
    besra_fit (*fit)(const besra_reading *r);
    void (*read)(const besra_reading *r); /* The head has the defaults below, and is in pixels. */
    const char *preprocessings;           /* As in besra_head. */
    float score_threshold, iou_threshold;
    bool best_class;
} besra_family;

static inline besra_fit besra_fit_of(bool is_allowed, bool is_shown) {
    return !is_allowed ? BESRA_MISFIT : is_shown ? BESRA_SHOWN : BESRA_ALLOWED;
}
void besra_read_rows(const besra_reading *r, besra_rows rows); /* Appends to the head's levels. */
void besra_in_fractions(besra_head *head);
bool besra_graph_has_activation(const besra_graph *graph, int32_t kind); /* ReLU is no leaky one. */
besra_value *besra_without_class(besra_builder *b, besra_value *scores, int64_t class_id);
/* Whether the name of a column's output holds one of the words, which are separated by |. */
bool besra_is_named(const besra_reading *r, const besra_traced_column *column, const char *words);

/* These give the head its field, unless the user asked for boxes alone. */
bool besra_wants_field(const besra_reading *r);
void besra_add_field(const besra_reading *r, besra_head_field field);
void besra_add_keypoints(const besra_reading *r, besra_head_field field);
void besra_add_masks(const besra_reading *r, const besra_table *prototypes);
/* The boxes are nothing without their angle, so this always does. */
void besra_add_angle(const besra_reading *r);

/* ---- Boxes that the graph decodes */

/* Reads evidence->decoded, and the file's own way of picking boxes if it has one. */
void besra_read_decoded(const besra_reading *r);
besra_rows besra_rows_of_decoded(const besra_reading *r, const besra_decoded *decoded);
bool besra_decodes_as(const besra_reading *r, besra_decode_kind kind);
/* Distances from a cell's centre, with as many bins as YOLOv8 has, or none as in YOLO26. */
bool besra_decodes_as_yolov8(const besra_reading *r);
/* Whether boxes and scores come in one output, or as DeepStream-Yolo gives them, and are not
 * picked. Other arrangements belong to other frameworks, which take other input. */
bool besra_has_yolo_outputs(const besra_reading *r);

/* ---- Boxes that it does not */

/* What a family makes of one table. */
typedef struct {
    const besra_table *table;
    besra_columns boxes, objectness, classes;
    besra_columns extras; /* Keypoints, unless the family says otherwise. */
    bool has_angle;
    bool has_masks; /* The extras are a coefficient for each of the evidence's prototypes. */
} besra_parts;

/* Takes the blocks that the family has a use for. */
typedef void (*besra_matcher)(const besra_reading *r, besra_blocks *blocks, besra_parts *parts);
/* The parts of each table; NULL unless all have boxes and classes alike, and no block is left. */
const besra_parts *besra_match_tables(const besra_reading *r, besra_matcher matcher);
/* The same, where the rows must also go through whole maps, with so many anchors or, for 0, any. */
const besra_parts *besra_match_levels(const besra_reading *r, besra_matcher matcher,
                                      int64_t anchors);
/* Raw offsets and logits of equal number can only be told apart by their order. */
bool besra_parts_are_distinct(const besra_parts *parts);
/* Names the columns for people, and joins them for besra_read_rows. */
besra_rows besra_rows_of_parts(const besra_reading *r, const besra_parts *parts,
                               besra_level_form form);
/* Adds the levels of all tables, whose boxes the engine decodes. */
void besra_read_levels(const besra_reading *r, besra_matcher matcher, besra_level_form form);
/* From a row for each cell to one for each of the anchors that lie side by side in it. */
besra_value *besra_split_anchors(besra_builder *b, besra_value *tensor, int64_t anchors);

typedef struct {
    const besra_level_grid *grid;
    int64_t anchor;
    float cell[2]; /* Its column and row in the grid. */
} besra_row_cell;

/* A constant [1, rows, fields] of a number for each row and field, for decoding in the graph. */
besra_value *besra_row_constants(const besra_reading *r, const besra_table *table, int64_t fields,
                                 float (*number)(const besra_reading *r, besra_row_cell row,
                                                 int64_t field));
/* For that: the corner or the centre of the row's cell in pixels, x in even fields and y in odd. */
float besra_cell_corner(const besra_reading *r, besra_row_cell row, int64_t field);
float besra_cell_centre(const besra_reading *r, besra_row_cell row, int64_t field);

#endif
