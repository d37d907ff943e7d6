/* The stages after the network, and the steps of post.h, on the host. */
#ifndef BESRA_CPU_POST_H
#define BESRA_CPU_POST_H

#include "backend/services.h"
#include "base/threads.h"
#include "post/cascade.h"
#include "post/gather.h"
#include "post/mask.h"

extern const besra_services besra_cpu_services;

void besra_cpu_select(besra_threads *threads, const besra_select_job *job, int image_count);
void besra_cpu_masks(besra_threads *threads, const besra_mask_job *job, int image_count);
void besra_cpu_map(besra_threads *threads, const besra_map_job *job, int image_count);
void besra_cpu_cascade(besra_threads *threads, const besra_cascade_job *job);

#endif
