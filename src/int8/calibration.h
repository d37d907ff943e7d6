/* Which layers of a model are INT8, and the scales of their inputs. */
#ifndef BESRA_INT8_CALIBRATION_H
#define BESRA_INT8_CALIBRATION_H

#include "graph/target.h"
#include "model/model.h"

/* A GPU's INT8 is symmetric. The CPU's is general: see besra_target.has_general_int8. Each has its
 * own scales, and its own choice of layers. */
typedef enum { BESRA_SYMMETRIC, BESRA_GENERAL, BESRA_SCHEME_COUNT } besra_int8_scheme;

static inline besra_int8_scheme besra_scheme_of(const besra_target *target) {
    return target->has_general_int8 ? BESRA_GENERAL : BESRA_SYMMETRIC;
}

typedef struct {
    const char *name; /* The convolution's node's. Layers of one name are in the graph's order. */
    besra_quantisation input[BESRA_SCHEME_COUNT];
    bool is_int8[BESRA_SCHEME_COUNT];
} besra_int8_layer;

typedef struct {
    besra_region region;
    const char *path; /* For messages. */
    const char *model_name, *pixels;
    uint64_t weights_hash;
    besra_int8_layer *layers;
    int layer_count;
    bool is_only_symmetric; /* Version 1 lists no other layers, and uses them for both schemes. */
} besra_calibration;

/* Of a graph as it was imported. Files store it, so it must not change for a model: it takes the
 * convolutions' weights in no order, and without what may be folded into their scales. */
uint64_t besra_weights_hash(const besra_graph *graph);
/* What the network is given for a pixel, in words. NULL if memory has run out. */
const char *besra_describe_pixels(besra_region *region, const besra_model *model);

/* Free the region whether this fails or not. */
besra_status besra_calibration_read(const char *path, besra_calibration *calibration,
                                    besra_error *error);
/* For a calibration that has only its path so far. It keeps pointers into the text. */
besra_status besra_calibration_parse(char *text, besra_calibration *calibration,
                                     besra_error *error);
/* Only an empty file or an earlier calibration may be replaced. */
besra_status besra_calibration_check_output(const char *path, besra_error *error);
/* The file appears complete or not at all. */
besra_status besra_calibration_write(const char *path, const besra_calibration *calibration,
                                     const besra_calibration_info *measured, besra_error *error);
/* The file's text, to free; NULL if memory ran out. */
char *besra_calibration_text(const besra_calibration *calibration,
                             const besra_calibration_info *measured);
besra_status besra_calibration_check(besra_calibration *calibration, const besra_model *model,
                                     uint64_t weights_hash, besra_error *error);

/* Whether a calibration that is made now lists it. */
bool besra_is_calibrated(const besra_node *node);
/* Gives the convolutions of a fused graph their input scales. Part of a graph lacks layers. */
besra_status besra_calibration_apply(const besra_calibration *calibration, besra_graph *graph,
                                     besra_int8_scheme scheme, bool is_part, besra_error *error);

#endif
