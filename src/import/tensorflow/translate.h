/* From TensorFlow's nodes to the graph's ops, on demand: only what a wanted tensor needs is
 * translated, so the loops around the network are never entered. */
#ifndef BESRA_IMPORT_TENSORFLOW_TRANSLATE_H
#define BESRA_IMPORT_TENSORFLOW_TRANSLATE_H

#include "import/tensorflow/node.h"

tf_translator tf_translator_for(besra_builder *b, const tf_graph *graph);
/* Translates all that the tensor needs. */
besra_value *tf_value(tf_translator *t, tf_ref ref);
/* Gives a tensor this value, and forgets all that was made from its last one. */
void tf_substitute(tf_translator *t, tf_ref ref, besra_value *value);
/* Puts the node in front of the error's message. */
void tf_blame(const tf_translator *t, besra_error *error);

#endif
