/* A loaded model, and what an importer does to make one. Importers know no device. */
#ifndef BESRA_IMPORT_MODEL_H
#define BESRA_IMPORT_MODEL_H

#include "base/file.h"
#include "graph/graph.h"
#include "post/yolo.h"

/* How the training framework turned a picture into the network's input. Sampling is bilinear
 * with aligned corners, as in Darknet. */
typedef struct {
    besra_resize resize;
    besra_channel_order channel_order;
    float mean[3], std[3];
    float pad_value;
} besra_preprocess;

typedef struct {
    besra_yolo_form form;
    bool anchors_in_cells; /* Otherwise in the network's pixels. */
} besra_head_level;

/* How the graph's outputs, one for each level, become boxes. */
typedef struct {
    besra_head_level *levels;
    int level_count;
    int class_count;
    besra_overlap overlap;
    float beta, score_threshold, iou_threshold;
    const char *description, *nms_description;
} besra_head;

/* What makes a model's shapes static. */
typedef struct {
    int64_t batch, width, height;
} besra_binding;

typedef struct {
    const char *format;
    bool (*recognises)(besra_bytes file);
    /* `path` is NULL for a model in memory, and `file` is then gone after the call. */
    besra_status (*load)(besra_model *model, const char *path, besra_bytes file,
                         const besra_model_options *options, besra_error *error);
    /* The graph may point into the model. */
    besra_status (*build)(const besra_model *model, besra_binding binding, besra_graph *graph,
                          besra_error *error);
} besra_importer;

struct besra_model {
    besra_region region;
    const char *name; /* For messages. */
    const besra_importer *importer;
    const void *source; /* The importer's own. */
    besra_bytes mapped_weights;
    int width, height, channels, layer_count;
    uint64_t parameter_count;
    besra_preprocess preprocess;
    besra_head head;
    const char **class_names; /* NULL, or one for each class, each NULL if it is blank. */
    const char *names_source;
    const char *warnings;
};

extern const besra_importer besra_darknet_importer;

/* Fills a zeroed model. Call besra_model_release after it, whether it fails or not. */
besra_status besra_model_import(besra_model *model, const char *path, besra_bytes file,
                                const besra_model_options *options, besra_error *error);
void besra_model_release(besra_model *model);
void besra_model_warn(besra_model *model, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Takes the names that the options give, or else looks beside `path`. */
besra_status besra_model_find_names(besra_model *model, const char *path,
                                    const besra_model_options *options, besra_error *error);
/* One name for each class, from a .names or .data file; NULL where it is blank. */
besra_status besra_names_read(besra_region *region, const char *path, int class_count,
                              const char ***names, besra_error *error);

#endif
