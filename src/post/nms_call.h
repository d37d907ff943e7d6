/* From the options and the arrays of besra_nms to what its kernels are given. */
#ifndef BESRA_POST_NMS_CALL_H
#define BESRA_POST_NMS_CALL_H

#include "post/arrays.h"
#include "post/nms_arrays.h"

/* Hands out the parts of one allocation. With a NULL base it only adds up their sizes. */
typedef struct {
    char *base;
    size_t alignment, used;
} besra_bump_allocator;

void *besra_bump_allocate(besra_bump_allocator *allocator, size_t count, size_t size);

/* Gives a job the arrays that NMS needs for itself. */
void besra_nms_lay_out(besra_nms_job *job, int batch, bool counts_classes,
                       besra_bump_allocator *workspace);
/* Refuses a job that could keep more boxes than is reasonable. */
besra_status besra_nms_check_size(const besra_nms_job *job, besra_error *error);

/* These three are as besra_nms_options_init, besra_nms_sizes and the checks of besra_nms. */
besra_status besra_nms_preset_options(besra_nms_preset preset, besra_nms_options *options,
                                      besra_error *error);
besra_status besra_nms_measure(const besra_nms_options *options, size_t *workspace_size,
                               size_t *output_rows, besra_error *error);
besra_status besra_nms_prepare(besra_memory_checker checker, const besra_nms_options *options,
                               const besra_nms_arrays *arrays, besra_nms_call *call,
                               besra_error *error);

#endif
