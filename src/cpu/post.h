/* Decode and NMS on the host. */
#ifndef BESRA_CPU_POST_H
#define BESRA_CPU_POST_H

#include "backend/backend.h"

extern const besra_services besra_cpu_services;

/* From an image's keys and key_count to its kept, kept_count and truncated. */
void besra_cpu_suppress(const besra_nms_job *job, int image);

/* Adds the keys of a run of cells, and their boxes. Safe to call from several threads at once. */
void besra_cpu_gather_yolo(const besra_selection *selection, const besra_level *level,
                           const besra_frame_job *frame, int image, int first_cell, int cell_count);

#endif
