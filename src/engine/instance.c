#include "engine/instance.h"

besra_status besra_instance_create(const besra_model *model, besra_binding binding,
                                   besra_instance *instance, besra_error *error) {
    BESRA_TRY(model->importer->build(model, binding, instance, error));
    const besra_head *head = &instance->head;
    instance->layout = (besra_head_layout){.levels = head->levels,
                                           .level_count = head->level_count,
                                           .unit = {head->unit[0], head->unit[1]},
                                           .problem = head->problem};
    if (!head->kind && !head->problem) instance->layout.problem = "it has no detection head";
    return BESRA_OK;
}
