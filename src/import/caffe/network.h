/* Reading a prototxt, and the caffemodel that belongs to it. */
#ifndef BESRA_IMPORT_CAFFE_NETWORK_H
#define BESRA_IMPORT_CAFFE_NETWORK_H

#include "import/caffe/file.h"
#include "model/model.h"

/* Sets the model's source, its input and its counts. The arguments are an importer's `load`'s. */
besra_status caffe_read_network(besra_model *model, const char *path, besra_bytes file,
                                const besra_model_options *options, besra_error *error);

#endif
