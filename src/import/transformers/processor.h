/* How the image processors of classifiers, segmenters and depth networks prepare a picture. */
#ifndef BESRA_IMPORT_TRANSFORMERS_PROCESSOR_H
#define BESRA_IMPORT_TRANSFORMERS_PROCESSOR_H

#include "import/transformers/config_trees.h"
#include "model/model.h"

/* States the parts of the preprocessing that the configs have and that Besra can follow. The rest
 * stays unknown, so that the user must give it. */
void besra_read_map_processor(const besra_configs *configs, besra_model *model);
void besra_read_map_size(const besra_configs *configs, besra_model *model); /* That part alone. */
/* States the sampling, and warns of one that Besra does not have. */
void besra_read_resample(const besra_configs *configs, besra_model *model);

#endif
