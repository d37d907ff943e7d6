/* Turns the sections of a cfg into a graph, one layer at a time. */
#ifndef BESRA_IMPORT_DARKNET_BUILDER_H
#define BESRA_IMPORT_DARKNET_BUILDER_H

#include "graph/ops.h"
#include "import/darknet/weights.h"

/* The most filters, channels, classes or pixels a side that a cfg may ask for. */
enum { BESRA_DARKNET_MAX_COUNT = 1 << 20 };

typedef struct {
    const besra_darknet *darknet;
    besra_graph *graph;
    besra_error *error;

    /* The survey is a first build, at load, before there are weights. It checks the cfg, lists
     * the arrays that the file must hold, and describes the head. NULL in later builds. */
    besra_model *survey;
    besra_head *head;
    besra_weight_part **next_part;
    int64_t floats_taken;

    const besra_cfg_section *section;
    int layer;
    bool joins_unequal_maps;     /* Why the layer failed. */
    besra_value **layer_outputs; /* NULL for a head. */
    besra_value *value;          /* The previous layer's output, then this one's so far. */
} besra_darknet_builder;

besra_status besra_darknet_refuse_head_as_input(besra_darknet_builder *builder, int layer);
/* Applies an op to builder->value, which the result replaces. */
besra_status besra_darknet_apply(besra_darknet_builder *builder, const besra_op *op,
                                 const void *attrs);
besra_status besra_darknet_add(besra_darknet_builder *builder, const besra_op *op,
                               const void *attrs, besra_value *const *inputs, int input_count,
                               besra_value **out);
besra_status besra_darknet_combine(besra_darknet_builder *builder, int kind, besra_value *a,
                                   besra_value *b, besra_value **out);
besra_status besra_darknet_multiply_by(besra_darknet_builder *builder, float factor);
/* Applies the section's `activation`. */
besra_status besra_darknet_activate(besra_darknet_builder *builder, const char *fallback);
/* The outputs of the earlier layers that a key lists. */
besra_status besra_darknet_sources(besra_darknet_builder *builder, const char *key,
                                   besra_value ***sources, int *count);
/* The next array of the weights file. In the survey its elements must not be read. */
besra_status besra_darknet_take(besra_darknet_builder *builder, besra_part_role role,
                                besra_shape shape, besra_value **out);
/* A constant filled with one number. */
besra_status besra_darknet_constant(besra_darknet_builder *builder, besra_shape shape, float fill,
                                    besra_value **out);

besra_status besra_darknet_convolutional(besra_darknet_builder *builder);
besra_status besra_darknet_connected(besra_darknet_builder *builder);
besra_status besra_darknet_crop(besra_darknet_builder *builder);
besra_status besra_darknet_batchnorm(besra_darknet_builder *builder);
besra_status besra_darknet_route(besra_darknet_builder *builder);
besra_status besra_darknet_shortcut(besra_darknet_builder *builder);
besra_status besra_darknet_scale_channels(besra_darknet_builder *builder);
besra_status besra_darknet_sam(besra_darknet_builder *builder);
besra_status besra_darknet_maxpool(besra_darknet_builder *builder);
besra_status besra_darknet_local_avgpool(besra_darknet_builder *builder);
besra_status besra_darknet_avgpool(besra_darknet_builder *builder);
besra_status besra_darknet_upsample(besra_darknet_builder *builder);
besra_status besra_darknet_reorg(besra_darknet_builder *builder);
besra_status besra_darknet_reorg3d(besra_darknet_builder *builder);
besra_status besra_darknet_softmax(besra_darknet_builder *builder);
besra_status besra_darknet_yolo(besra_darknet_builder *builder);
besra_status besra_darknet_gaussian_yolo(besra_darknet_builder *builder);
besra_status besra_darknet_region(besra_darknet_builder *builder);

#endif
