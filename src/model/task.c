#include "model/task.h"

static const char *const names[] = {
    [BESRA_TASK_DETECT] = "detect",     [BESRA_TASK_POSE] = "pose",
    [BESRA_TASK_SEGMENT] = "segment",   [BESRA_TASK_OBB] = "obb",
    [BESRA_TASK_BOX_3D] = "3d",         [BESRA_TASK_CLASSIFY] = "classify",
    [BESRA_TASK_SEMANTIC] = "semantic", [BESRA_TASK_DEPTH] = "depth",
    [BESRA_TASK_MATTE] = "matte"};
enum { TASK_COUNT = sizeof names / sizeof *names };

const char *besra_name_of_task(besra_task task) {
    return task >= 0 && task < TASK_COUNT ? names[task] : NULL;
}

besra_task besra_task_named(const char *name) {
    for (besra_task task = BESRA_TASK_DETECT; name && task < TASK_COUNT; task++)
        if (!strcmp(names[task], name)) return task;
    return BESRA_TASK_NONE;
}

const besra_head_field *besra_head_find_field(const besra_head *head, besra_head_field_kind kind) {
    for (int i = 0; i < head->field_count; i++)
        if (head->fields[i].kind == kind) return &head->fields[i];
    return NULL;
}

besra_task besra_head_task(const besra_head *head) {
    if (!head->kind) return BESRA_TASK_NONE;
    if (head->map_task) return head->map_task;
    if (besra_head_find_field(head, BESRA_HEAD_MASK)) return BESRA_TASK_SEGMENT;
    if (besra_head_find_field(head, BESRA_HEAD_ANGLE) && !head->hides_angle) return BESRA_TASK_OBB;
    if (besra_head_find_field(head, BESRA_HEAD_BOX_3D)) return BESRA_TASK_BOX_3D;
    return besra_head_find_field(head, BESRA_HEAD_KEYPOINTS) ? BESRA_TASK_POSE : BESRA_TASK_DETECT;
}
