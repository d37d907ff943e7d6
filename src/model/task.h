/* A model's task: its name, and how it follows from the head. */
#ifndef BESRA_MODEL_TASK_H
#define BESRA_MODEL_TASK_H

#include "model/head.h"

/* In the order of besra_task. */
#define BESRA_TASKS "detect|pose|segment|obb|3d|classify|semantic|depth|matte"

static inline bool besra_task_is_map(besra_task task) { return task >= BESRA_TASK_CLASSIFY; }
/* NULL for BESRA_TASK_NONE, and for what is no task. */
const char *besra_name_of_task(besra_task task);
/* BESRA_TASK_NONE if there is none of that name, or the name is NULL. */
besra_task besra_task_named(const char *name);
besra_task besra_head_task(const besra_head *head);
/* NULL if the head has no such field. */
const besra_head_field *besra_head_find_field(const besra_head *head, besra_head_field_kind kind);

#endif
