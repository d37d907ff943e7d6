/* The fields of a GraphDef in text. */
#ifndef BESRA_IMPORT_TENSORFLOW_TEXT_H
#define BESRA_IMPORT_TENSORFLOW_TEXT_H

#include "import/tensorflow/file.h"
#include "import/text_proto.h"

extern const besra_text_field tf_graph_def_fields[];

#endif
