/* What the passes and the planner know of the device that a graph is compiled for. */
#ifndef BESRA_GRAPH_TARGET_H
#define BESRA_GRAPH_TARGET_H

#include "graph/node_run.h"

/* Views and pitches fall on this many bytes, which vector loads and tensor copies need. */
enum { BESRA_VIEW_ALIGNMENT = 16 };
/* An input of up to this many channels has this pitch, whatever its type. */
enum { BESRA_IMAGE_PITCH = 4 };

typedef struct besra_target besra_target;

/* Which of a node's computed inputs and its output may be in 16 bits. */
typedef enum {
    BESRA_HALVES_NEVER,
    BESRA_HALVES_ALIKE, /* All or none. */
    BESRA_HALVES_FREELY
} besra_half_use;

struct besra_target {
    besra_type type; /* Of the feature maps that are not INT8. */
    /* If that is FP32: a narrower type for the maps whose writers and readers all take it, and how
     * a node does. Otherwise the function is NULL. */
    besra_type half_type;
    besra_half_use (*half_use)(const besra_target *target, const besra_node *node);

    /* One wide convolution is faster than several narrow ones, at some cost in memory. */
    bool joins_convs;
    bool stem_writes_int8; /* A convolution of the image can quantise its own output. */
    /* Its INT8 convolutions have zero points, may be depthwise or have few channels, and quantise a
     * real input as they read it. */
    bool has_general_int8;
    int int8_rate;           /* With that: its INT8 multiplies in the time of one in FP32. */
    bool fuses_gelu;         /* Into a convolution. */
    bool has_full_epilogues; /* In FP32; see besra_op_conv. */
    bool masks_attention;
    bool runs_expressions;
    bool has_lanes; /* Steps that do not depend on each other can run side by side. */

    /* What the device sustains in that type; 0 if it is not known. */
    double flops_per_ms, bytes_per_ms;

    /* How many nodes one kernel runs, from `first` on: at least 1, and at most `most`. The planner
     * offers only nodes whose output nothing but the next one reads, as its first input. Those
     * outputs then get no place in the arena. NULL if every kernel runs one node. */
    int (*claim)(const besra_target *target, const besra_node *first, int most);
    /* Instead of claim, for kernels that keep several maps at once and store any of them. It cuts a
     * lane into steps. `lengths` is 1 at every position, and gets each step's at its first node. */
    besra_status (*partition)(const besra_target *target, besra_node_run lane, int *lengths,
                              besra_error *error);
    const void *device; /* For those two. */
};

#endif
