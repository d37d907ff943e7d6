/* From a file to a model: its importer, its head, its preprocessing and its names. */
#ifndef BESRA_ENGINE_LOAD_H
#define BESRA_ENGINE_LOAD_H

#include "model/model.h"

/* Fills a zeroed model. Call besra_model_release after it, whether it fails or not. */
besra_status besra_model_import(besra_model *model, const char *path, besra_bytes file,
                                const besra_model_options *options, besra_error *error);

#endif
