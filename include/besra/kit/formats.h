/* Results as text, and all that a job leaves behind: its results, drawn pictures and videos, label
 * files, crops, maps, a checkpoint and a preview. docs/outputs.md describes them. */
#ifndef BESRA_KIT_FORMATS_H
#define BESRA_KIT_FORMATS_H

#include <besra/kit/files.h>
#include <besra/kit/http.h>
#include <besra/kit/pipeline.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t besra_format;
enum {
    BESRA_FORMAT_AUTO, /* By the output's extension; otherwise text. */
    BESRA_FORMAT_TEXT,
    BESRA_FORMAT_JSONL,
    BESRA_FORMAT_CSV,
    BESRA_FORMAT_COCO,
    BESRA_FORMAT_DARKNET,
    BESRA_FORMAT_MOT /* MOTChallenge's rows, of the detections that have a track. */
};

/* ---- One frame ------------------------------------------------------------------------------- */

/* As besra_record_from_results, with the item's source, size, times and tracker. An item without
 * results gives a record that is_end. */
BESRA_API void besra_record_from_item(const besra_model *model, const besra_item *item,
                                      besra_record *record, size_t size);

/* The record's lines as text, jsonl, mot, or csv without its heading. Release *text with free(). */
BESRA_API besra_status besra_record_format(const besra_record *record, besra_format format,
                                           char **text, besra_error *error);

/* The heading of csv for records with the fields that this one has. */
BESRA_API besra_status besra_record_csv_heading(const besra_record *record, char **text,
                                                besra_error *error);

/* The record's map as a file's bytes, at the picture's size: class ids and alpha as an 8-bit grey
 * PNG, and depth as a float32 .npy. Outside the map, the class is 255, alpha 0 and depth NaN.
 * Release *data with free(). */
BESRA_API besra_status besra_record_encode_map(const besra_record *record, void **data,
                                               size_t *size, besra_error *error);

/* ---- NumPy's .npy files ---------------------------------------------------------------------- */

/* Row-major, in the host's byte order. This struct never changes. */
typedef struct {
    besra_type type;
    uint32_t rank;
    int64_t dims[BESRA_MAX_RANK];
    void *data;
    size_t size; /* In bytes. */
} besra_array;

/* float64 is read as BESRA_F32. Release the data with free(); after a failure it is NULL. */
BESRA_API besra_status besra_array_read(const char *path, besra_array *array, besra_error *error);
BESRA_API besra_status besra_array_write(besra_files *files, const char *path,
                                         besra_path_origin origin, const besra_array *array,
                                         besra_error *error);

/* ---- A job ----------------------------------------------------------------------------------- */

/* docs/datasets.md says which tasks each holds. */
enum {
    BESRA_DATASET_ULTRALYTICS,
    BESRA_DATASET_COCO,
    BESRA_DATASET_VOC,
    BESRA_DATASET_CVAT,
    BESRA_DATASET_LABEL_STUDIO
};

/* Takes a pipeline's items, and writes by the rule of <besra/kit/files.h>. One thread at a time. */
typedef struct besra_writer besra_writer;

/* Paths default to NULL. Nothing that this points to is needed after the writer is opened, but for
 * the observer's context and cancel. */
typedef struct {
    uint32_t struct_size;
    besra_format format;
    const char *output; /* The file for the results. "-" is standard output; NULL writes none. */
    const char *save;   /* A folder for pictures and videos with their results drawn. */
    const char *save_labels, *save_crops; /* Folders for YOLO label files, and for crops. */
    const char *labels;  /* COCO annotations, whose ids BESRA_FORMAT_COCO then uses. */
    const char *preview; /* [HOST:]PORT, at which the drawn frames are served. */
    uint32_t overwrite;
    uint32_t resume; /* Go on with the job that `output` holds, if there is one. */
    /* What else shaped the results, so that a job is only resumed as it began: the engine's
     * calibration file, and any settings as a name, its value, the next name, and so on. */
    const char *calibration_path;
    const char *const *settings;
    size_t setting_count; /* Of pairs. */
    /* It hears of each file that could not be saved, and where the preview is. */
    const besra_observer *observer;
    besra_notice_callback *saved;         /* Gets the observer's context and a drawn file's path. */
    const besra_access *preview_access;   /* Who may see the preview. Default NULL. */
    const char *save_maps;                /* A folder for dense maps. */
    const besra_painter_options *drawing; /* Without a background, a matte is saved as a cut-out. */
    /* The classes to hide in all pixels that are saved or shown: "all", or names and ids between
     * commas. `classes` is the same list of those that are detected, if not all are. */
    const char *blur, *classes;
    /* As the pipeline has them. They settle the columns of csv. The model must outlive the writer.
     */
    const besra_tracker_options *tracker;
    const besra_model *second_model;
    uint64_t no_draw;         /* Non-zero: frames are saved and shown with nothing drawn. */
    const char *save_dataset; /* A folder for the pictures and their results, as a dataset. */
    uint64_t dataset_format;  /* One of BESRA_DATASET_*. Default: Ultralytics' layout. */
    /* Further files that the job reads, which no output may replace. Any of them may be NULL. */
    const char *const *other_inputs;
    size_t other_input_count;
    const char *second_classes; /* Those that the second model looks at, listed as for `classes`. */
} besra_writer_options;

BESRA_API void besra_writer_options_init(besra_writer_options *options, size_t size);
/* Refuses options that contradict each other, before there is a model. */
BESRA_API besra_status besra_writer_options_check(const besra_writer_options *options,
                                                  besra_error *error);
/* As besra_sources_create and besra_sources_add, but a walk through folders leaves out what Besra
 * saved in these options' folders, so that a job can be run twice. Add no more to them. */
BESRA_API besra_status besra_writer_list_sources(const besra_writer_options *options,
                                                 const char *const *paths, size_t count,
                                                 besra_sources **out, besra_error *error);

/* Refuses at once what can be known to fail, and replaces nothing yet. The model and the sources
 * must outlive the writer. `sources` is NULL for a pipeline that takes pushed frames. */
BESRA_API besra_status besra_writer_open(const besra_model *model, besra_sources *sources,
                                         const besra_writer_options *options, besra_writer **out,
                                         besra_error *error);
/* It may draw on the item's pixels. A file that cannot be saved is reported and counted; the call
 * fails only if the job cannot go on, as on a full disk. After BESRA_ERR_IO, errno says why. */
BESRA_API besra_status besra_writer_add(besra_writer *writer, const besra_item *item,
                                        besra_error *error);
/* Results are held for up to 0.1 s while items come. Call this when none is ready. */
BESRA_API besra_status besra_writer_flush(besra_writer *writer, besra_error *error);
/* Completes the files. Call it once, also after a failure or when the job was cancelled. */
BESRA_API besra_status besra_writer_finish(besra_writer *writer, besra_error *error);
BESRA_API void besra_writer_close(besra_writer *writer); /* NULL is allowed. */

typedef struct {
    size_t first_source;    /* For besra_pipeline_options, */
    uint32_t needs_pixels;  /* as this is. */
    uint32_t is_unfinished; /* After finishing: sources remain, and `resume` would go on. */
    uint64_t failures; /* Items that failed or were not saved, with those of the earlier runs. */
} besra_writer_info;

BESRA_API void besra_writer_get_info(const besra_writer *writer, besra_writer_info *info,
                                     size_t size);

#ifdef __cplusplus
}
#endif
#endif
