/* A loaded model, and what an importer does to make one. Importers know no device. */
#ifndef BESRA_MODEL_MODEL_H
#define BESRA_MODEL_MODEL_H

#include "base/file.h"
#include "graph/graph.h"
#include "model/files.h"
#include "model/hints.h"
#include "model/preprocess.h"

/* What makes a model's shapes static. Zero leaves a number as the model has it. */
typedef struct {
    int64_t batch, width, height;
    const besra_input_shape *shapes;
    const char *const *outputs; /* Inner tensors to give instead of the model's outputs. */
    int shape_count, output_count;
    bool only_shapes; /* The graph will not run, so its weights need no values. */
} besra_binding;

/* A model with static shapes. */
typedef struct {
    besra_graph graph; /* It may point into the model. */
    besra_head_layout layout;
    besra_tail *tail;       /* With one, the caller's outputs are the tail's. */
    const char *cannot_run; /* Why it gives no tensors, or NULL. */
} besra_instance;

typedef struct {
    const char *format;
    bool (*recognises)(besra_bytes file);
    /* `path` is NULL for a model in memory. `file` is gone after the call. It sets the head's
     * problem if the model can have no head. */
    besra_status (*load)(besra_model *model, const char *path, besra_bytes file,
                         const besra_model_options *options, besra_error *error);
    /* Gives the instance its graph and its tail, and fills zeroed hints. */
    besra_status (*build)(const besra_model *model, besra_binding binding, besra_instance *instance,
                          besra_hints *hints, besra_error *error);
    /* Optional. Once the head is known, takes the class names and the preprocessing that came with
     * the file. */
    besra_status (*describe)(besra_model *model, const char *path, besra_error *error);
    bool chooses_outputs; /* `build` finds a binding's outputs itself, by the file's names. */
    bool keeps_file; /* Its constants point into `file`, which then lasts as long as the model. */
    bool has_label_maps; /* Its class names may be in a .pbtxt file. */
} besra_importer;

typedef struct besra_cascade besra_cascade;

struct besra_model {
    besra_region region;
    const char *name; /* For messages. */
    const besra_importer *importer;
    const void *source;           /* The importer's own. */
    const besra_cascade *cascade; /* With one, the importer states the head, which has no levels. */
    besra_bytes weights_file;     /* Loaded, if constants point into it. */
    besra_file_list files;
    besra_settings settings;
    int width, height, channels, layer_count; /* No channels if its first input is no picture. */
    bool has_open_size;                       /* The file leaves both sides of the picture open. */
    bool size_is_assumed; /* And nothing that came with it says how long they are. */
    bool has_open_shapes; /* It may fail to build at its own size, and yet run at another. */
    uint64_t parameter_count;
    besra_stated_preprocess stated; /* While it is being loaded. */
    besra_preprocess preprocess;
    const char *preprocess_source;
    const char *preprocess_problem; /* Not NULL: it is unknown, so the model cannot detect. */
    besra_head head;                /* Without levels, which each instance has for itself. */
    const char **class_names;       /* NULL, or one for each class, each NULL if it is blank. */
    const char *names_source;
    const char *warnings;
};

/* Sets the model's preprocessing from its settings, what was stated and its head's family. */
besra_status besra_settle_preprocessing(besra_model *model, besra_error *error);
void besra_model_release(besra_model *model);
void besra_instance_release(besra_instance *instance);
void besra_model_warn(besra_model *model, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
