/* Images with the objects that people marked in them, and the detections to score against those. */
#ifndef CLI_EVAL_DATASET_H
#define CLI_EVAL_DATASET_H

#include "cli/eval/json.h"
#include "cli/input/inputs.h"

enum { EVAL_MOST_CLASSES = 1 << 16 };

typedef struct {
    const char *text; /* NULL if it is a number. */
    int64_t number;
} eval_id;

typedef struct {
    eval_id id;
    char *file;             /* As the labels name it. */
    char *path;             /* Where it is; NULL if that is not known. */
    uint32_t width, height; /* 0 if not known. */
    bool is_left_out;
} eval_image;

typedef struct {
    int64_t id;
    char *name; /* NULL if the labels have none. */
} eval_category;

/* An object or a detection. Images and categories are given by their place in the dataset. */
typedef struct {
    uint32_t image, category;
    double box[4]; /* x, y, width and height in pixels. */
    double area, score;
    bool is_crowd;
} eval_box;

/* Start from zeros. Images and categories are in the order of their ids. */
typedef struct {
    const char *path;
    bool is_yolo;
    eval_image *images;
    eval_category *categories;
    eval_box *objects, *detections;
    size_t image_count, category_count, object_count, detection_count;
    size_t *by_name;   /* The images, in the order of their files' names. */
    cli_text own_text; /* That the ids point into. */
} eval_dataset;

/* These say what is wrong, and return an exit status. Free the dataset either way. */
int eval_read_coco(const char *path, eval_dataset *dataset);
/* Until eval_scale_yolo_boxes, the objects are in fractions of their image. `names` may be NULL. */
int eval_read_yolo(const char *folder, const cli_inputs *images, const char *names,
                   eval_dataset *dataset);
void eval_scale_yolo_boxes(eval_dataset *dataset);
/* COCO results, or the jsonl of `besra detect`. */
int eval_read_results(const char *path, eval_dataset *dataset);
void eval_dataset_free(eval_dataset *dataset);

eval_id eval_json_id(eval_json *json, const char *what);
int eval_compare_ids(const eval_id *a, const eval_id *b);
/* The id that a name such as 000139.jpg or COCO_val2014_000139.jpg carries. */
bool eval_number_in_name(const char *path, int64_t *number);

/* Call it once the images are all there, before any of the following. Those give NULL for none. */
void eval_index_images(eval_dataset *dataset);
eval_image *eval_find_image(const eval_dataset *dataset, eval_id id);
/* By the file's name, and by its folders too where several have that name. */
eval_image *eval_find_file(const eval_dataset *dataset, const char *path);
eval_category *eval_find_category(const eval_dataset *dataset, int64_t id);

#endif
