/* A dataset format, as the files that it has and the functions that print them. */
#ifndef KIT_FORMATS_DATASETS_LAYOUT_H
#define KIT_FORMATS_DATASETS_LAYOUT_H

#include <besra/kit/formats.h>
#include <stdbool.h>
#include <stdio.h>

enum { KIT_DATASET_LISTS = 2, KIT_DATASET_FILES = 4 };

/* Sets of tasks. */
enum {
    KIT_FOR_BOXES = 1 << BESRA_TASK_DETECT,
    KIT_FOR_MASKS = 1 << BESRA_TASK_SEGMENT,
    KIT_FOR_POSES = 1 << BESRA_TASK_POSE,
    KIT_FOR_ORIENTED = 1 << BESRA_TASK_OBB,
    KIT_FOR_CLASSES = 1 << BESRA_TASK_CLASSIFY,
    KIT_FOR_MAPS = 1 << BESRA_TASK_SEMANTIC,
    KIT_FOR_OBJECTS = KIT_FOR_BOXES | KIT_FOR_MASKS | KIT_FOR_POSES | KIT_FOR_ORIENTED,
    KIT_FOR_ALL = KIT_FOR_OBJECTS | KIT_FOR_CLASSES | KIT_FOR_MAPS
};

/* What a printer is given. */
typedef struct {
    const besra_model *model;
    besra_task task;
    size_t keypoint_count;
    const char **labels; /* Of each class: valid UTF-8, without control characters. */
    size_t class_count;
    FILE *lists[KIT_DATASET_LISTS]; /* What has been printed for the pictures so far, on disk. */
    uint64_t picture_count;         /* Before this one. */
    uint64_t object_count;          /* For a format that numbers them. */

    /* The picture that is being added: */
    const besra_record *record;
    const char *stem, *file_name;
} kit_dataset_contents;

/* In the C locale. False if memory ran out; the caller looks at the stream's own errors. */
typedef bool kit_dataset_printer(kit_dataset_contents *contents, FILE *out);

typedef struct {
    uint32_t tasks;
    const char *path;
    /* Not NULL: each picture has such a file, and `path` is their folder. */
    const char *extension;
    kit_dataset_printer *print;
} kit_dataset_file;

typedef struct {
    const char *name;
    uint32_t tasks;
    const char *pictures; /* Their folder. */
    bool needs_jpeg, needs_xml;
    size_t most_mask_classes; /* 0 is no limit. */
    /* For each picture, these add to the lists that a whole file later takes in. */
    kit_dataset_printer *add_to_list[KIT_DATASET_LISTS];
    kit_dataset_file picture_files[KIT_DATASET_FILES], whole_files[KIT_DATASET_FILES];
} kit_dataset_layout;

extern const kit_dataset_layout kit_ultralytics_layout, kit_coco_layout, kit_voc_layout,
    kit_cvat_layout, kit_label_studio_layout;

#endif
