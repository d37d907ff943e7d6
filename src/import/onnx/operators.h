/* The table of ONNX operators. */
#ifndef BESRA_IMPORT_ONNX_OPERATORS_H
#define BESRA_IMPORT_ONNX_OPERATORS_H

#include "import/onnx/file.h"

/* Gives each node its translation, or fails with all the operators that have none. */
void onnx_resolve_operators(besra_builder *b, onnx_file *file);
/* The name and the limits of each operator in turn; NULL past the last. */
const char *onnx_operator_name(size_t index, const char **limits);

#endif
