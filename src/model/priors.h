#ifndef BESRA_MODEL_PRIORS_H
#define BESRA_MODEL_PRIORS_H

#include <stdbool.h>

#include "model/files.h"

typedef struct {
    const float *values;
    int64_t count;
} besra_numbers;

/* Refuses what is in pixels, or corners. */
besra_status besra_priors_check(besra_numbers priors, besra_error *error);
/* From a .npy file of [N,4] real numbers, into the list's region. */
besra_status besra_priors_read(besra_file_list *files, const char *path, besra_numbers *priors,
                               besra_error *error);
/* From [N,4] centres and sizes to corners with x first. */
void besra_priors_to_corners(const float *centres, int64_t count, bool y_first, float *corners);

#endif
