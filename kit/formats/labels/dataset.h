/* Images with the objects that are labelled in them, and the detections to score against those. */
#ifndef KIT_FORMATS_LABELS_DATASET_H
#define KIT_FORMATS_LABELS_DATASET_H

#include <besra/kit/job.h>
#include <stdbool.h>

#include "base/region.h"

enum { KIT_MAX_CLASSES = 1 << 16 };

typedef struct {
    const char *text; /* NULL if it is a number. */
    int64_t number;
} kit_image_id;

typedef struct {
    kit_image_id id;
    const char *file;       /* As the labels name it. */
    const char *path;       /* Where it is; NULL if that is not known. */
    uint32_t width, height; /* 0 if not known. */
    bool has_results;
    bool is_left_out; /* Of the scores. */
} kit_dataset_image;

typedef struct {
    int64_t id;
    const char *name; /* NULL if the labels have none. */
} kit_category;

/* An object or a detection. Its image and its category are indices into the dataset's. */
typedef struct {
    uint32_t image, category;
    double box[4]; /* x, y, width and height in pixels. */
    double area, score;
    bool is_crowd;
} kit_labelled_box;

/* Start from zeros, and free it whether reading fails or not. */
typedef struct {
    besra_region strings;
    const char *path;
    bool is_yolo;
    kit_dataset_image *images; /* In the order of their ids, as the categories are. */
    kit_category *categories;
    kit_labelled_box *objects, *detections;
    size_t image_count, category_count, object_count, detection_count;
    size_t *by_name;    /* The images, in the order of their files' names. */
    const char **files; /* That hold its labels. */
    size_t file_count;
    size_t orphan_count; /* Of YOLO label files that have no picture. */
    const char *first_orphan;
} kit_dataset;

void kit_dataset_free(kit_dataset *dataset);
besra_status kit_dataset_add_file(kit_dataset *dataset, const char *path, besra_error *error);
/* Adds categories without names, numbered from 0, until there are `count`. */
besra_status kit_dataset_pad_categories(kit_dataset *dataset, size_t count, besra_error *error);

/* Call it once the images are all there, before finding any. Finding gives NULL for none. */
besra_status kit_dataset_index(kit_dataset *dataset, besra_error *error);
kit_dataset_image *kit_dataset_find_image(const kit_dataset *dataset, kit_image_id id);
/* By the file's name, and by its folders too where several have that name. */
kit_dataset_image *kit_dataset_find_file(const kit_dataset *dataset, const char *path);
kit_category *kit_dataset_find_category(const kit_dataset *dataset, int64_t id);

int kit_compare_image_ids(const kit_image_id *a, const kit_image_id *b);
/* The id that a name such as 000139.jpg or COCO_val2014_000139.jpg carries. */
bool kit_number_in_name(const char *path, int64_t *number);
/* x, y, width and height to a thousandth of a pixel, as COCO results hold them. */
void kit_coco_box(const besra_detection *detection, double box[4]);

#endif
