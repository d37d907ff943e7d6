/* Which measures an evaluation has: those that both its results and its labels allow. */
#ifndef KIT_EVAL_MEASURES_H
#define KIT_EVAL_MEASURES_H

#include "formats/labels/dataset.h"

/* Refuses a task that has no measure. NULL gives BESRA_TASK_NONE. */
besra_status kit_scored_task(const char *name, besra_task *task, besra_error *error);
/* Sets the dataset's measures to what the model gives. */
besra_status kit_expect_model(kit_dataset *dataset, const besra_model *model,
                              const besra_observer *observer, besra_error *error);
/* Then reads what the labels have for them. Refuses labels of another task than `subject` has. */
besra_status kit_prepare_labels(kit_dataset *dataset, const char *subject,
                                const besra_observer *observer, besra_error *error);
/* Once all objects and detections are there: drops each measure that some lack, and says so. */
besra_status kit_settle_measures(kit_dataset *dataset, const besra_observer *observer,
                                 besra_error *error);

#endif
