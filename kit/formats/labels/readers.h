/* The files that fill a dataset. */
#ifndef KIT_FORMATS_LABELS_READERS_H
#define KIT_FORMATS_LABELS_READERS_H

#include "formats/labels/dataset.h"

besra_status kit_read_coco_labels(const char *path, kit_dataset *dataset,
                                  const besra_observer *observer, besra_error *error);

/* For a dataset that has its images already. Until kit_scale_yolo_labels, the objects are in
 * fractions of their image. `names_path` serves if the dataset names no classes, and may be NULL.
 */
besra_status kit_read_yolo_labels(const char *folder, const char *names_path, kit_dataset *dataset,
                                  const besra_observer *observer, besra_error *error);
void kit_scale_yolo_labels(kit_dataset *dataset);

/* COCO results, or the jsonl of a detection job. Marks the images that have results. An image that
 * the job failed on or never reached is left out. */
besra_status kit_read_results(const char *path, kit_dataset *dataset,
                              const besra_observer *observer, besra_error *error);

#endif
