/* What an importer knows about the end of a network, from which its head is recognised. */
#ifndef BESRA_HEADS_EVIDENCE_H
#define BESRA_HEADS_EVIDENCE_H

#include "graph/build.h"
#include "model/model.h"

enum { BESRA_MAX_LEVELS = 16 };

typedef struct {
    const char *name, *outputs[4];
    besra_value *boxes, *scores; /* [B,N,1 or C,4] and [B,N,C] */
    besra_nms_options options;
    bool in_pixels; /* As far as its attributes say. */
    bool gives_ssd_rows;
} besra_nms_plugin;

typedef struct {
    besra_value *map;
    float stride;
    besra_level_form form;
} besra_yolo_plugin;

typedef struct {
    int64_t width, height;
    /* With a tail, their values have only the shapes that it gives when all that it reads is zero.
     */
    const besra_port *outputs;
    int output_count;
    const besra_port *boundary; /* What the tail reads. */
    int boundary_count;
    bool has_tail, tail_has_nms, takes_scale_factor;
    bool takes_mask;  /* Of the pixels that are no padding. */
    bool takes_bytes; /* Pixels from 0 to 255, which it normalises itself. */

    besra_nms_plugin nms;
    besra_yolo_plugin yolo[BESRA_MAX_LEVELS];
    int nms_count, yolo_count;

    const char *task; /* As Ultralytics' metadata has it, or NULL. */
    int name_count;   /* The classes that the metadata names. */
} besra_evidence;

/* Fills in the head and its usual preprocessing, and adds its planes to the graph's outputs.
 * Without one clear answer it sets head->problem; or it fails, if the settings name a kind. */
void besra_recognise_head(besra_builder *b, const besra_evidence *evidence,
                          const besra_settings *settings, besra_head *head,
                          besra_preprocess *preprocess);
bool besra_is_query_head(const char *kind);

#endif
