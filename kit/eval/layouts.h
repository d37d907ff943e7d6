/* Finds a dataset's pictures and labels, in each of the ways that they lie on disk. */
#ifndef KIT_EVAL_LAYOUTS_H
#define KIT_EVAL_LAYOUTS_H

#include "formats/labels/dataset.h"

typedef struct {
    const char *images;      /* Where the pictures are, for messages. NULL if none were given. */
    size_t missing_pictures; /* That have labels, but are not among the dataset's images. */
} kit_layout;

/* Both start from zeros. Free the dataset whether this fails or not. */
besra_status kit_read_dataset(const besra_evaluation_options *options, kit_dataset *dataset,
                              kit_layout *layout, besra_error *error);

#endif
