#ifndef BESRA_IMPORT_ONNX_DELETIONS_H
#define BESRA_IMPORT_ONNX_DELETIONS_H

#include "import/onnx/file.h"

/* The producer's name in a file from ONNX Runtime's quantiser. */
#define ONNX_RUNTIME_QUANTISER "onnx.quantize"

/* Sets the `deletions` of such a file's quantised tensors, from its value_info. */
void onnx_find_deletions(besra_builder *b, onnx_parser *parser, const onnx_port *declared,
                         int declared_count);

#endif
