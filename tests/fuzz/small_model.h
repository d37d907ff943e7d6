/* What the fuzz targets do with a model that loaded. */
#ifndef BESRA_FUZZ_SMALL_MODEL_H
#define BESRA_FUZZ_SMALL_MODEL_H

#include <besra/besra.h>

enum { MOST_PARAMETERS = 20000 };

/* Compiles the model and detects with it, unless that would take long. */
void run_if_small(const besra_model *model);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
