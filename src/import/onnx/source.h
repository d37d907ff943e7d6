/* What the parts of the ONNX importer share. */
#ifndef BESRA_IMPORT_ONNX_SOURCE_H
#define BESRA_IMPORT_ONNX_SOURCE_H

#include "import/onnx/translate.h"
#include "import/transformers/config.h"
#include "model/ultralytics.h"

typedef struct {
    onnx_file file;
    int64_t size; /* The bytes of its constants, by which its limits grow. */
    bool takes_picture, channels_last;
    besra_ultralytics_metadata ultralytics;
    besra_configs configs; /* Of the transformers library, if it exported this. */
} onnx_model;

besra_status onnx_build(const besra_model *model, besra_binding binding, besra_instance *instance,
                        besra_hints *hints, besra_error *error);

besra_status onnx_describe(besra_model *model, const char *path, besra_error *error);
bool onnx_has_input(const onnx_file *file, const char *name);

/* Makes the boundary the graph's outputs, and runs the tail once on zeros to learn its shapes. */
besra_tail *onnx_make_tail(onnx_translator *t, const onnx_port *outputs, int output_count);
/* The type in which the caller gets a value. */
besra_type onnx_output_type(onnx_translator *t, const onnx_port *port, const besra_value *value);

besra_own_thresholds onnx_find_thresholds(besra_builder *b, const onnx_file *file);

/* The names in a Python dict or list, as Ultralytics writes them. Returns how many; 0 if it is
 * neither. */
int onnx_read_names(besra_builder *b, const char *literal, const char ***names);

#endif
