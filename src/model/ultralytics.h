/* What Ultralytics' exporters say about a model, in any format. */
#ifndef BESRA_MODEL_ULTRALYTICS_H
#define BESRA_MODEL_ULTRALYTICS_H

#include "model/model.h"

/* Zero is what the metadata leaves out. Old exporters write only the stride and the names. */
typedef struct {
    const char *task;
    const char **names; /* They must last as long as the model. */
    int name_count;
    long stride;
    int keypoint_width; /* The second number of kpt_shape. */
} besra_ultralytics_metadata;

void besra_ultralytics_give_hints(const besra_ultralytics_metadata *metadata, besra_hints *hints);
/* Takes the preprocessing and the class names. The model's head must be known. */
void besra_ultralytics_describe(const besra_ultralytics_metadata *metadata, besra_model *model);

#endif
