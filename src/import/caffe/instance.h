/* From a Caffe network to a graph with static shapes. */
#ifndef BESRA_IMPORT_CAFFE_INSTANCE_H
#define BESRA_IMPORT_CAFFE_INSTANCE_H

#include "import/caffe/file.h"
#include "model/model.h"

/* Fails with a list of the types of layer that Besra does not compute. */
void caffe_check_types(besra_builder *b, const caffe_net *net);
/* Gives the layers of the model's network made-up blobs. */
besra_status caffe_invent_weights(besra_model *model, caffe_net *net, besra_error *error);
besra_status caffe_build(const besra_model *model, besra_binding binding, besra_instance *instance,
                         besra_hints *hints, besra_error *error);

#endif
