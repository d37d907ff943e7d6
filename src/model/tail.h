/* The end of a model that runs on the host, because its shapes depend on data. */
#ifndef BESRA_MODEL_TAIL_H
#define BESRA_MODEL_TAIL_H

#include "graph/build.h"

typedef enum {
    BESRA_CHOICE_MASK,
    BESRA_CHOICE_TOP_K,
    BESRA_CHOICE_NMS,
    /* Fast NMS: a row is dropped if any entry of its column in the operand, a matrix of overlaps,
     * passes the IoU threshold. */
    BESRA_CHOICE_FAST_NMS
} besra_choice_kind;

/* A node that keeps rows by their numbers. */
typedef struct {
    besra_choice_kind kind;
    besra_value *operand; /* The mask, the numbers that are ranked, or NMS's [B,C,N] scores. */
    besra_value *boxes;   /* NMS's [B,N,4]. */
    int axis;             /* That is ranked. */
    int64_t limit;        /* Its k, or NMS's most boxes for a class. */
    int64_t kept;         /* In the sketch. */
    float score_threshold, iou_threshold;
} besra_choice;

/* A tail as a graph of static shapes, which is what it becomes if each of its choices keeps some
 * fixed rows. Its outputs can then be traced like any other graph's. */
typedef struct {
    /* Set by the caller: each choice keeps all rows in their order, so that what the tail computes
     * of the rows that it picks is computed of all. No choice is listed, and an output that depends
     * on their positions is NULL. */
    bool keeps_all;
    besra_value **outputs; /* One for each of the tail's. */
    besra_choice *choices; /* In the order in which they run. */
    int choice_count;
    int first_id; /* Of its values. Those before are the network's. */
} besra_sketch;

static inline int64_t besra_common_divisor(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

typedef struct {
    float score, iou;
} besra_tail_thresholds;

/* The nodes whose shapes depend on data. They run on the host, after the graph. */
typedef struct besra_tail besra_tail;
struct besra_tail {
    /* Takes the graph's outputs, and replaces the values of its own. */
    besra_status (*run)(besra_tail *tail, const besra_tensor *given, besra_error *error);
    besra_port *outputs; /* Their values are constants of the ports' types, in `results`. */
    bool *is_variable;   /* For each output: its shape may differ from run to run. */
    int output_count, node_count;
    besra_graph results;
    /* For the next run, in place of those of the file's NMS. NULL leaves the file's own. */
    const besra_tail_thresholds *thresholds;
    /* Adds the sketch to the graph whose outputs are `boundary`. May be NULL. */
    void (*sketch)(const besra_tail *tail, besra_builder *b, const besra_port *boundary,
                   besra_sketch *sketch);
};

#endif
