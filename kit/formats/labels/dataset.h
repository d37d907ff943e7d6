/* Images with the objects that are labelled in them, and the detections to score against those. */
#ifndef KIT_FORMATS_LABELS_DATASET_H
#define KIT_FORMATS_LABELS_DATASET_H

#include <besra/kit/eval.h>
#include <stdbool.h>

#include "formats/labels/runs.h"

enum { KIT_MAX_CLASSES = 1 << 16, KIT_BEST_CLASSES = 5, KIT_COCO_KEYPOINTS = 17 };
enum { KIT_MAP_VALUES = 256, KIT_IGNORED_PIXEL = -1 };

typedef enum {
    KIT_COCO_LABELS, /* Only these give their images ids. */
    KIT_YOLO_LABELS,
    KIT_VOC_LABELS,
    KIT_LABEL_MAPS,
    KIT_CLASS_FOLDERS
} kit_label_format;

typedef struct {
    const char *text; /* NULL if it is a number. */
    int64_t number;
} kit_image_id;

typedef struct {
    kit_image_id id;
    const char *file;       /* As the labels name it. */
    const char *path;       /* Where it is; NULL if that is not known. */
    const char *label_path; /* Its own label file, if it has one. */
    const char *map_path;   /* The class map that stored results name for it. */
    uint32_t width, height; /* 0 if not known. */
    /* In class folders: its category, and those of a classifier's best classes. */
    int32_t category, best[KIT_BEST_CLASSES];
    uint32_t best_count;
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
    /* These are NULL where it has none. */
    kit_runs *mask;
    const float *oriented;   /* The centre, the size and the angle. */
    const double *keypoints; /* x, y, and a score or whether it is labelled. */
    uint32_t keypoint_count;
    bool is_crowd;     /* Any number of detections may lie in it, and none counts. */
    bool is_difficult; /* Neither finding it nor missing it counts. */
} kit_labelled_box;

/* How labels are to be read. A dataset's YAML file says so. */
typedef struct {
    bool is_described;                    /* There is such a file. */
    int keypoint_count, keypoint_numbers; /* 0 if it does not say. */
    const double *sigmas;                 /* For each keypoint, or NULL. */
    int16_t map_classes[KIT_MAP_VALUES];  /* Of each value in a label map; or KIT_IGNORED_PIXEL. */
} kit_label_rules;

/* Start from zeros, and free it whether reading fails or not. */
typedef struct {
    besra_region strings;
    const char *path;
    kit_label_format format;
    kit_label_rules rules;
    bool lacks_category_ids;   /* Its categories are only named, so their ids are Besra's own. */
    uint32_t measures;         /* A bit for each besra_measure that the results allow. */
    size_t keypoint_count;     /* Of each detection. */
    kit_dataset_image *images; /* In the order of their ids, as the categories are. */
    kit_category *categories;
    kit_labelled_box *objects, *detections;
    size_t image_count, category_count, object_count, detection_count;
    size_t *by_name;    /* The images, in the order of their files' names. */
    const char **files; /* That hold its labels. */
    size_t file_count;
    struct kit_label_line *lines; /* Of YOLO labels: one for each object. */
    size_t line_count;
    void *label_paths;   /* A tsearch tree of the images'. */
    size_t orphan_count; /* Of label files that have no picture. */
    const char *first_orphan;
} kit_dataset;

static inline bool kit_has_measure(const kit_dataset *dataset, besra_measure measure) {
    return dataset->measures >> measure & 1;
}

/* Whether its labels give a class as a number, which a list of names may or may not explain. */
static inline bool kit_numbers_classes(const kit_dataset *dataset) {
    return dataset->format == KIT_YOLO_LABELS || dataset->format == KIT_LABEL_MAPS;
}

void kit_dataset_free(kit_dataset *dataset);
besra_status kit_dataset_add_file(kit_dataset *dataset, const char *path, besra_error *error);
/* Adds categories without names, numbered from 0, until there are `count`. */
besra_status kit_dataset_pad_categories(kit_dataset *dataset, size_t count, besra_error *error);
/* Adds one with the next id. */
besra_status kit_dataset_add_category(kit_dataset *dataset, const char *name, besra_error *error);

/* Call it once the images are all there, before finding any. Finding gives NULL for none. */
besra_status kit_dataset_index(kit_dataset *dataset, besra_error *error);
kit_dataset_image *kit_dataset_find_image(const kit_dataset *dataset, kit_image_id id);
/* By the file's name, and by its folders too where several have that name. */
kit_dataset_image *kit_dataset_find_file(const kit_dataset *dataset, const char *path);
kit_category *kit_dataset_find_category(const kit_dataset *dataset, int64_t id);

bool kit_is_same_file(const char *a, const char *b);
/* A width or a height that a file gave as any number. */
uint32_t kit_side_of(double number);
int kit_compare_image_ids(const kit_image_id *a, const kit_image_id *b);
/* The id that a name such as 000139.jpg or COCO_val2014_000139.jpg carries. */
bool kit_number_in_name(const char *path, int64_t *number);
/* x, y, width and height to a thousandth of a pixel, as COCO results hold them. */
void kit_coco_box(const besra_detection *detection, double box[4]);

#endif
