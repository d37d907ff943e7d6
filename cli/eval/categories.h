/* Which of a dataset's categories each of a model's classes is. */
#ifndef CLI_EVAL_CATEGORIES_H
#define CLI_EVAL_CATEGORIES_H

#include "cli/classes.h"
#include "cli/eval/dataset.h"

/* Whether a model has COCO's 80 classes in their usual order, or 80 without names. */
bool eval_are_coco_classes(const cli_classes *classes);
/* COCO's id for one of those; -1 past the last. */
int64_t eval_coco_id(size_t class_id);

/* Its place, or -1. Case and spacing do not count, and Darknet's names equal COCO's. */
int32_t eval_category_named(const eval_dataset *dataset, const char *name, size_t likely_place);
/* *map has EVAL_MOST_CLASSES places in the dataset, or -1; free it either way. Unnamed YOLO classes
 * take the model's names. Says what it had to assume, and returns an exit status. */
int eval_map_classes(eval_dataset *dataset, const cli_classes *classes, int32_t **map);

#endif
