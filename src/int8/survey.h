/* What the layers that can be INT8 are given, over many pictures. */
#ifndef BESRA_INT8_SURVEY_H
#define BESRA_INT8_SURVEY_H

#include "int8/calibration.h"
#include "int8/histogram.h"

typedef struct besra_surveyed_layer {
    const char *name;
    uint64_t flops;
    bool suits[BESRA_SCHEME_COUNT];
    /* Layers whose inputs meet in a concat are a group, and share a scale. In the symmetric scheme
     * so do those that meet in a residual sum. */
    const struct besra_surveyed_layer *next_in_group[BESRA_SCHEME_COUNT];
    besra_histogram input;
} besra_surveyed_layer;

typedef struct {
    besra_region region;
    int64_t samples_per_picture; /* Of each layer's input, roughly. Set by the caller. */
    besra_surveyed_layer *layers;
    int layer_count;
    uint64_t flops; /* Of all the convolutions. */
} besra_survey;

/* Lists a fused graph's layers, and makes a sample of each one's input the graph's outputs. */
besra_status besra_survey_attach(besra_survey *survey, besra_graph *graph, besra_error *error);
/* Gives the calibration its layers, none of them in INT8 yet. */
besra_status besra_survey_choose_scales(const besra_survey *survey, besra_calibration *calibration,
                                        besra_error *error);

#endif
