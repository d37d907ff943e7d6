/* The columns of a head's outputs, and what tracing each back through the graph shows. */
#ifndef BESRA_HEADS_COLUMNS_H
#define BESRA_HEADS_COLUMNS_H

#include "graph/formula.h"
#include "model/hints.h"

enum { BESRA_MOST_SAMPLES = 96 };

typedef enum {
    /* What tracing a column by itself tells. */
    BESRA_ROLE_UNKNOWN,
    BESRA_ROLE_CONSTANT,
    BESRA_ROLE_ROW_CONSTANT, /* It differs from row to row, but not with the picture. */
    BESRA_ROLE_RAW,
    BESRA_ROLE_PROBABILITY,
    BESRA_ROLE_BEST_SCORE,
    BESRA_ROLE_CLASS_INDEX,
    BESRA_ROLE_SUM,
    BESRA_ROLE_COMPUTED,
    BESRA_ROLE_X, /* It grows with its cell's column. */
    BESRA_ROLE_Y,
    /* What the columns tell together. */
    BESRA_ROLE_LEFT,
    BESRA_ROLE_TOP,
    BESRA_ROLE_RIGHT,
    BESRA_ROLE_BOTTOM,
    BESRA_ROLE_CENTRE_X,
    BESRA_ROLE_CENTRE_Y,
    BESRA_ROLE_WIDTH,
    BESRA_ROLE_HEIGHT,
    BESRA_ROLE_OFFSET, /* Of a box that is not decoded. */
    BESRA_ROLE_OBJECTNESS,
    BESRA_ROLE_CLASS,
    BESRA_ROLE_BACKGROUND,
    BESRA_ROLE_KEYPOINT,
    BESRA_ROLE_ANGLE,
    BESRA_ROLE_DEPTH,
    BESRA_ROLE_ROTATION,
    BESRA_ROLE_DIMENSION,
    BESRA_ROLE_MOTION,
    BESRA_ROLE_MASK,
    BESRA_ROLE_PROTOTYPE,
    BESRA_ROLE_MASK_LOGIT,
    BESRA_ROLE_COPY,
    BESRA_ROLE_COUNT
} besra_role;

typedef struct {
    besra_value *tensor; /* [B, rows, fields] */
    int64_t field;
    int output; /* -1 for a tensor inside the graph. */
    besra_role role;
    /* The rest is as it was at the table's first sample. */
    unsigned passed;
    besra_source source; /* For a coordinate or a size, the first that changes it. */
    besra_source factor;
    int64_t channels; /* How many change it. */
    bool falls;       /* As one of them grows. */
    float number;     /* Where the layers give zeros. */
    float slope;      /* Of a coordinate, for each cell. */
    float span;       /* The same over all the grid, along either axis. */
} besra_traced_column;

/* The rows of one level: each anchor of each cell of a map. */
typedef struct {
    int64_t first_row, columns, rows, anchors;
    bool anchors_apart; /* All of one anchor's rows come before the next one's. */
    float stride[2];
} besra_level_grid;

/* The columns of all the outputs that have the same rows, in the outputs' order. */
typedef struct {
    int64_t row_count;
    besra_traced_column *columns;
    int64_t column_count;
    /* Rows that are no padding. With has_axes, the first three are one anchor's in cells that lie
     * on no line, which shows how a column follows x and y. */
    int64_t samples[BESRA_MOST_SAMPLES];
    besra_source sample_sources[BESRA_MOST_SAMPLES];
    int sample_count;
    bool has_axes;
    bool is_selected; /* Its rows are those that the graph keeps, each for one class. */
    besra_level_grid
        grids[BESRA_MAX_LEVELS]; /* None unless the rows go through whole maps in order. */
    int grid_count;
} besra_table;

/* Fills in a column of which the tensor and the field are known. */
void besra_trace_column(besra_formula *formula, const besra_table *table,
                        besra_traced_column *column);
/* Only its source, its factor and what it passed, in one row. Returns the term, or NULL. */
const besra_term *besra_trace_source(besra_formula *formula, besra_traced_column *column,
                                     int64_t row);
/* A size that is the difference of two rounded coordinates drifts a little, and is no coordinate.
 */
void besra_drop_slight_slopes(const besra_table *table);
/* The score in `score * (score > threshold)`, which raises *threshold; or else the term itself. */
const besra_term *besra_past_threshold(const besra_term *term, float *threshold);
/* Whether two elements belong to the same cell of grids of one size. */
bool besra_sources_line_up(const besra_source *a, const besra_source *b);
/* A linear layer is a map of one line, whose cells are no places in the picture. */
static inline bool besra_source_is_of_map(const besra_source *source) {
    return source->has_cell && source->layer->shape.dims[BESRA_AXIS_H] > 1;
}

static inline int64_t besra_batch_of(const besra_graph *graph) {
    return graph->inputs[0].value->shape.dims[BESRA_AXIS_N];
}
static inline besra_place besra_column_place(const besra_traced_column *column, int64_t row) {
    return (besra_place){.value = column->tensor, .at = {0, row, column->field}};
}
#define BESRA_EACH_COLUMN(column, table)                                                           \
    for (besra_traced_column * (column) = (table)->columns;                                        \
         (column) < (table)->columns + (table)->column_count; (column)++)
besra_traced_column *besra_find_column(const besra_table *table, besra_role role); /* Or NULL. */

/* Some of a table's columns, in an order of their own. */
typedef struct {
    besra_traced_column **at;
    int64_t count;
} besra_columns;

besra_columns besra_columns_of_role(besra_builder *b, const besra_table *table, besra_role role);
bool besra_are_in_layer_order(besra_columns columns);
void besra_set_role(besra_columns columns, besra_role role);
/* As one [B, rows, count] tensor; NULL for none. */
besra_value *besra_join_columns(besra_builder *b, besra_columns columns);

#endif
