/* Measuring accuracy against labels, and comparing two engines. */
#ifndef BESRA_KIT_EVAL_H
#define BESRA_KIT_EVAL_H

#include <besra/agreement.h>
#include <besra/kit/pipeline.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Scoring a dataset ----------------------------------------------------------------------- */

/* Open it on the labels; then either read stored results, or begin it with a model and add each
 * item of a pipeline; then score it. One thread at a time may use it. */
typedef struct besra_evaluation besra_evaluation;

/* The score threshold to detect with, since AP counts the doubtful detections too. */
#define BESRA_EVALUATION_SCORE_THRESHOLD 0.001f

typedef struct {
    uint32_t struct_size;
    /* A file of COCO annotations; or a folder of YOLO labels, of Pascal VOC's XML, or of PNG label
     * maps. Pictures in a folder for each class need only one of this and `images`. */
    const char *labels;
    /* A folder or a list file. Stored results with COCO annotations can do without. */
    const char *images;
    /* The classes of YOLO labels, one a line, if their dataset does not name them. Default NULL. */
    const char *names_path;
    /* It hears of each image that cannot be used, and of what was assumed. It is copied. */
    const besra_observer *observer;
    /* Instead of `labels` and `images`: an Ultralytics dataset's YAML file; or the folder that has
     * such a file, Pascal VOC's layout, or a folder of class folders for each split. */
    const char *data;
    const char *split; /* Of `data`. Default NULL: "val". */
    /* As besra_task_name gives it. It chooses the labels where a dataset has several kinds.
     * Default NULL: objects, if it has them. */
    const char *task;
    /* The value that is not scored in label maps: "0" to "255", or "none". Default NULL: 255. */
    const char *ignore_label;
} besra_evaluation_options;

BESRA_API void besra_evaluation_options_init(besra_evaluation_options *options, size_t size);
BESRA_API besra_status besra_evaluation_open(const besra_evaluation_options *options,
                                             besra_evaluation **out, besra_error *error);
BESRA_API void besra_evaluation_close(besra_evaluation *evaluation); /* NULL is allowed. */
/* Each label file and picture in turn, so that no output replaces one. NULL past the last. */
BESRA_API const char *besra_evaluation_file(const besra_evaluation *evaluation, size_t index);

/* COCO results, or the jsonl of a detection job. */
BESRA_API besra_status besra_evaluation_read_results(besra_evaluation *evaluation, const char *path,
                                                     besra_error *error);
/* Pairs the model's classes with the labels' categories, and gives the pictures to open a pipeline
 * on. They live as long as the evaluation. */
BESRA_API besra_status besra_evaluation_begin(besra_evaluation *evaluation,
                                              const besra_model *model,
                                              const besra_sources **pictures, besra_error *error);
/* For a pipeline that detects only some of the model's classes: scores only their categories, as
 * pycocotools' catIds does. Call it after besra_evaluation_begin. A count of 0 keeps all. */
BESRA_API besra_status besra_evaluation_keep_classes(besra_evaluation *evaluation,
                                                     const int32_t *class_ids, size_t count,
                                                     besra_error *error);
/* Each item of that pipeline, in order. One that failed leaves its image out. */
BESRA_API besra_status besra_evaluation_add(besra_evaluation *evaluation, const besra_item *item,
                                            besra_error *error);

/* COCO's twelve figures, in pycocotools' order. */
enum {
    BESRA_METRIC_AP,
    BESRA_METRIC_AP50,
    BESRA_METRIC_AP75,
    BESRA_METRIC_AP_SMALL,
    BESRA_METRIC_AP_MEDIUM,
    BESRA_METRIC_AP_LARGE,
    BESRA_METRIC_AR1,
    BESRA_METRIC_AR10,
    BESRA_METRIC_AR100,
    BESRA_METRIC_AR_SMALL,
    BESRA_METRIC_AR_MEDIUM,
    BESRA_METRIC_AR_LARGE
};
#define BESRA_METRIC_COUNT 12

/* "AP", "AP50", "APs" and so on. NULL past the last. */
BESRA_API const char *besra_metric_name(size_t metric);

/* What figures are of. An evaluation has those that both its results and its labels allow. */
typedef int32_t besra_measure;
enum {
    BESRA_MEASURE_BOXES,
    BESRA_MEASURE_ORIENTED_BOXES, /* They take the place of the boxes. */
    BESRA_MEASURE_MASKS,
    BESRA_MEASURE_KEYPOINTS,
    BESRA_MEASURE_CLASSES,
    BESRA_MEASURE_CLASS_MAPS
};

/* "boxes", "oriented_boxes", "masks", "keypoints", "classes" or "class_maps"; otherwise NULL. */
BESRA_API const char *besra_measure_name(besra_measure measure);
/* Each of its usual figures in turn, as "AP50", "top1" or "mIoU". NULL past the last. */
BESRA_API const char *besra_measure_figure(besra_measure measure, size_t index);

/* Of one category, or of all, for an evaluation's first measure. Its string lives as long as the
 * evaluation. */
typedef struct {
    double metrics[BESRA_METRIC_COUNT]; /* -1 where there is no object to measure by. */
    /* At IoU 0.5, with the score threshold that gives the best F1. */
    double precision, recall, f1, score_threshold;
    uint64_t objects;    /* Without crowds. For classes, images; for class maps, pixels. */
    int64_t category_id; /* -1 for all. */
    const char *label;   /* NULL for all. */
} besra_accuracy_info;

typedef struct {
    uint64_t images;          /* That were scored. */
    uint64_t images_left_out; /* Missing, unreadable, of another size, or absent from a jsonl. */
    uint64_t images_without_results; /* Of those scored: COCO results hold nothing for them. */
    uint64_t category_count;
    uint64_t measures; /* Has the bit 1 << measure for each that was scored. */
} besra_evaluation_info;

/* Fails if no image could be used. Check images_left_out: the figures are then of a part. */
BESRA_API besra_status besra_evaluation_score(besra_evaluation *evaluation,
                                              besra_evaluation_info *info, size_t size,
                                              besra_error *error);

/* These come after scoring. Their texts live as long as the evaluation. */
#define BESRA_ALL_CATEGORIES (-1)
BESRA_API besra_status besra_evaluation_get_accuracy(const besra_evaluation *evaluation,
                                                     int32_t category_index,
                                                     besra_accuracy_info *info, size_t size,
                                                     besra_error *error);
/* Any figure, by its key in the JSON: those of besra_measure_figure, "objects", "F1", "missed" and
 * so on. -1 if there is no such figure, or nothing to measure it by. */
BESRA_API double besra_evaluation_get_figure(const besra_evaluation *evaluation,
                                             besra_measure measure, int32_t category_index,
                                             const char *name);
/* One JSON object with all the figures. */
BESRA_API besra_status besra_evaluation_json(besra_evaluation *evaluation, const char **json,
                                             besra_error *error);
/* An HTML page that needs no other file. `subject` names the model or the results in its title. */
BESRA_API besra_status besra_evaluation_report(besra_evaluation *evaluation, const char *subject,
                                               const char **html, besra_error *error);

/* ---- Comparing two engines ------------------------------------------------------------------- */

/* Runs a reference engine on the items of a pipeline, and finds how and where the two differ. */
typedef struct besra_comparison besra_comparison;

/* What it points to must outlive the comparison. */
typedef struct {
    uint32_t struct_size;
    float score_threshold; /* That both sides detect with. Default -1: the tested model's. */
    const besra_model *tested_model, *reference_model;
    const besra_engine *tested; /* The pipeline's. */
    besra_engine *reference;
    const char *calibration_path; /* The tested engine's, if it has one. */
    /* The relative error at which a layer diverges. Default -1: by the two precisions. */
    double tolerance;
    const besra_observer *observer;
} besra_comparison_options;

BESRA_API void besra_comparison_options_init(besra_comparison_options *options, size_t size);
BESRA_API besra_status besra_comparison_open(const besra_comparison_options *options,
                                             besra_comparison **out, besra_error *error);
BESRA_API void besra_comparison_close(besra_comparison *comparison); /* NULL is allowed. */
/* The pipeline must have been opened with needs_pixels. */
BESRA_API besra_status besra_comparison_add(besra_comparison *comparison, const besra_item *item,
                                            besra_error *error);

/* Its strings live as long as the comparison and the tested engine. */
typedef struct {
    uint64_t images, failed; /* The second are those on which one side failed. */
    /* Boxes of one class that overlap by more than half are paired. */
    uint64_t paired, only_tested, only_reference;
    uint64_t near_threshold; /* Of the unpaired: a slightly lower score would have hidden them. */
    double mean_score_difference, max_score_difference, max_corner_difference, min_iou;
    const char *worst_image; /* The layers are compared on this one. */
    uint64_t layers_compared;
    double tolerance;
    /* The first layer whose |tested - reference| / |reference| is over the tolerance; NULL if none
     * is. Its error is infinite where one side overflowed. */
    const char *diverging_layer, *diverging_op;
    double diverging_error;
    const char *worst_layer; /* Of the layers before it. */
    double worst_error;
    besra_agreement agreement; /* Of masks, keypoints, classes and maps too. */
} besra_comparison_info;

/* Compares the layers, which compiles both models again. Fails if no picture was added. */
BESRA_API besra_status besra_comparison_finish(besra_comparison *comparison,
                                               besra_comparison_info *info, size_t size,
                                               besra_error *error);

#ifdef __cplusplus
}
#endif
#endif
