/* A Caffe network: its layers from a prototxt, and their blobs from a caffemodel. */
#ifndef BESRA_IMPORT_CAFFE_FILE_H
#define BESRA_IMPORT_CAFFE_FILE_H

#include "import/attributes.h"
#include "import/protobuf.h"

enum { CAFFE_MAX_LAYERS = 8192, CAFFE_MAX_TOPS = 2 * CAFFE_MAX_LAYERS, CAFFE_MAX_BLOBS = 4 };

typedef struct {
    besra_shape shape;
    const float *data;
} caffe_blob;

typedef struct {
    const char *name, *type;
    int *bottoms; /* Numbers of tops. */
    int bottom_count;
    int first_top, top_count;
    besra_attribute *attributes; /* The fields of all its `_param` messages, at any depth. */
    int attribute_count;
    caffe_blob blobs[CAFFE_MAX_BLOBS];
    int blob_count;
    bool is_in_caffemodel;
} caffe_layer;

/* A layer that works in place makes another top of the same name. */
typedef struct {
    const char *name;
    bool is_read;
} caffe_top;

/* Numbers by name, in a hash table. */
typedef struct {
    const char **names;
    int *numbers;
} caffe_index;

typedef struct {
    caffe_layer *layers;
    caffe_top *tops; /* The first is the input. */
    int layer_count, top_count;
    caffe_index latest_tops;
    besra_shape input_shape;
    uint64_t parameter_count;
} caffe_net;

caffe_index caffe_new_index(besra_builder *b);            /* For up to CAFFE_MAX_TOPS names. */
int caffe_index_get(caffe_index index, const char *name); /* -1 if it is not there. */
void caffe_index_set(caffe_index index, const char *name, int number);

bool caffe_is_prototxt(besra_bytes file);
/* If either fails inside a layer, b->name is that layer's. */
void caffe_read_prototxt(besra_builder *b, const char *text, caffe_net *net);
void caffe_read_caffemodel(besra_builder *b, besra_bytes file, caffe_net *net);

/* Whatever its spelling: the old syntax has INNER_PRODUCT for InnerProduct. */
bool caffe_has_type(const caffe_layer *layer, const char *type);

#endif
