/* Which of a dataset's categories each of a model's classes is. */
#ifndef KIT_FORMATS_LABELS_CATEGORIES_H
#define KIT_FORMATS_LABELS_CATEGORIES_H

#include "formats/labels/dataset.h"

enum { KIT_NO_CATEGORY = -1 };

/* COCO has 80 categories, whose ids go from 1 to 90 with gaps. Models count them in three ways. */
typedef enum {
    KIT_NOT_COCO,
    KIT_COCO_WITHOUT_GAPS, /* 80 classes, as YOLOs have; or the first, as pose models have. */
    KIT_COCO_LESS_ONE,     /* 90 classes: the ids, after a background class was dropped. */
    KIT_COCO_IDS           /* The ids themselves. */
} kit_coco_numbering;

/* By the classes' names; without names, by their count. */
kit_coco_numbering kit_coco_numbering_of(const besra_model *model);
/* For KIT_NOT_COCO, the class id itself. */
int64_t kit_coco_id(kit_coco_numbering numbering, int32_t class_id);
/* Whether this is one of a few telling classes of COCO's, in that numbering. */
bool kit_is_coco_class(kit_coco_numbering numbering, int64_t class_id, const char *name);

/* Its index, or KIT_NO_CATEGORY. */
int32_t kit_category_spelled(const kit_dataset *dataset, const char *name, size_t likely_index);
/* Failing that, case and spacing do not count, and Darknet's names equal COCO's. */
int32_t kit_category_named(const kit_dataset *dataset, const char *name, size_t likely_index);
/* The same for a model's class, whose folder may be called by an id instead. */
int32_t kit_category_of_class(const kit_dataset *dataset, const char *name, int32_t class_id);
/* *map gets the index of each class's category, or KIT_NO_CATEGORY, for KIT_MAX_CLASSES classes. It
 * lives as long as the dataset. YOLO classes without names take the model's. */
besra_status kit_map_classes(kit_dataset *dataset, const besra_model *model, const int32_t **map,
                             const besra_observer *observer, besra_error *error);

#endif
