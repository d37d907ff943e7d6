/* What the parts of the TensorFlow Lite importer share. */
#ifndef BESRA_IMPORT_TFLITE_SOURCE_H
#define BESRA_IMPORT_TFLITE_SOURCE_H

#include "import/tensorflow/source.h"
#include "import/tflite/file.h"
#include "model/ultralytics.h"

/* What is packed with a model: TensorFlow Lite's own metadata, and Ultralytics'. */
typedef struct {
    besra_ultralytics_metadata ultralytics;
    bool describes_picture; /* Which is then RGB or grey. */
    bool has_normalising;
    besra_preprocess normalising;
    char *labels;             /* One a line; or NULL. */
    const char *missing_file; /* One that it names and does not hold; or NULL. */
} lite_metadata;

typedef struct {
    lite_file file;
    lite_metadata metadata;
    bool is_channels_last; /* Of the picture, if the first input is one. */
    bool states_head;      /* By TFLite_Detection_PostProcess. Otherwise the detector is unused. */
    tf_detector detector;
} lite_model;

void lite_read_metadata(besra_builder *b, besra_bytes file, lite_metadata *metadata);

/* Reads the detector, at the model's own size. */
besra_status lite_read_head(besra_model *model, tf_detector *detector, besra_error *error);
besra_status lite_build(const besra_model *model, besra_binding binding, besra_instance *instance,
                        besra_hints *hints, besra_error *error);
/* Makes what the final choice of rows reads the graph's outputs, and the choice a tail. */
besra_tail *lite_make_tail(tf_translator *t, const lite_file *file);

#endif
