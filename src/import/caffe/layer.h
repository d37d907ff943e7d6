/* What the translation of one layer sees. */
#ifndef BESRA_IMPORT_CAFFE_LAYER_H
#define BESRA_IMPORT_CAFFE_LAYER_H

#include "graph/recipes_layers.h"
#include "import/caffe/file.h"
#include "model/hints.h"

typedef struct caffe_layer_type caffe_layer_type;

typedef struct {
    besra_builder *b;
    const caffe_net *net;
    besra_value **tops;
    besra_hints *hints;
    besra_region *invented; /* Not NULL: blobs are made up as they are asked for, and kept here. */

    caffe_layer *layer;
    const caffe_layer_type *type;
    besra_attributes attrs;
    int bottoms_read, blobs_read;
} caffe_translator;

struct caffe_layer_type {
    const char *name;
    void (*translate)(caffe_translator *t);
    int variant;
};

/* Lists that each end with a NULL name. */
extern const caffe_layer_type caffe_window_layers[], caffe_math_layers[], caffe_shape_layers[],
    caffe_ssd_layers[];

besra_value *caffe_bottom(caffe_translator *t, int index);
besra_value *caffe_map_bottom(caffe_translator *t, int index); /* It must be NxCxHxW. */
void caffe_give(caffe_translator *t, int index, besra_value *value);
/* The layer's next blob, which must have this shape but for axes of length 1. */
besra_value *caffe_next_blob(caffe_translator *t, besra_shape shape);
/* A blob with a number for each channel of `x`, or one for all, shaped to be broadcast. */
besra_value *caffe_channel_blob(caffe_translator *t, const besra_value *x, bool is_shared);
int caffe_axis(caffe_translator *t, const besra_value *x, const char *name, int fallback);
besra_ints caffe_ints(caffe_translator *t, const char *name); /* Empty if it is not there. */

#endif
