/* The files that fill a dataset. */
#ifndef KIT_FORMATS_LABELS_READERS_H
#define KIT_FORMATS_LABELS_READERS_H

#include "formats/labels/dataset.h"

/* Reads the boxes alone, which is several times as fast. */
besra_status kit_read_coco_labels(const char *path, kit_dataset *dataset,
                                  const besra_observer *observer, besra_error *error);
/* Reads the file again, for what else the detections have. */
besra_status kit_read_coco_shapes(kit_dataset *dataset, const besra_observer *observer,
                                  besra_error *error);

/* These two read each image's label_path. */
besra_status kit_read_voc_labels(kit_dataset *dataset, const besra_observer *observer,
                                 besra_error *error);
besra_status kit_read_yolo_labels(kit_dataset *dataset, const besra_observer *observer,
                                  besra_error *error);
/* Once it is known what the detections have: settles which lines are polygons. */
besra_status kit_check_yolo_labels(kit_dataset *dataset, besra_error *error);
/* Once the images' sizes are known too: gives the objects their boxes and shapes. */
besra_status kit_place_yolo_labels(kit_dataset *dataset, const besra_observer *observer,
                                   besra_error *error);
bool kit_holds_yolo_labels(const char *path);

/* COCO results, or the jsonl of a detection job. Marks the images that have results. An image that
 * the job failed on or never reached is left out. */
besra_status kit_read_results(const char *path, kit_dataset *dataset,
                              const besra_observer *observer, besra_error *error);

#endif
