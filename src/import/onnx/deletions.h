#ifndef BESRA_IMPORT_ONNX_DELETIONS_H
#define BESRA_IMPORT_ONNX_DELETIONS_H

#include "import/onnx/file.h"

/* Sets the `deletions` of the quantised tensors of a file that has been parsed. */
void onnx_find_deletions(besra_builder *b, const onnx_parser *parser);

#endif
