/* The memory that a task's stages work in, on the device and on the host. */
#ifndef BESRA_ENGINE_TASK_MEMORY_H
#define BESRA_ENGINE_TASK_MEMORY_H

#include "engine/buffer.h"
#include "engine/task.h"

typedef struct {
    besra_growing_buffer on_device, on_host;
    bool rows_are_on_host; /* The detections, and their fields. */
} besra_task_memory;

typedef struct {
    const besra_network *network;
    const besra_detect_options *options;
    int slot; /* It is idle. */
    besra_slot_memory memory;
} besra_task_place;

/* Grows the memory, points the task's jobs into it, and uploads what describes the head. */
besra_status besra_task_memory_assign(besra_task_memory *memory, const besra_task_place *place,
                                      besra_task_plan *task, besra_error *error);
void besra_task_memory_release(besra_task_memory *memory);

#endif
