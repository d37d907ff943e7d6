/* A loaded model, and what an importer does to make one. Importers know no device. */
#ifndef BESRA_MODEL_MODEL_H
#define BESRA_MODEL_MODEL_H

#include "base/file.h"
#include "graph/graph.h"
#include "model/files.h"
#include "model/head.h"
#include "model/settings.h"

#define BESRA_PAD_WITH_MEAN (-1.0f)

/* The kinds of bilinear resizing. Zero is the commonest. */
typedef enum {
    BESRA_SAMPLE_AS_OPENCV,     /* Half-pixel centres, and an 8-bit result. */
    BESRA_SAMPLE_AS_DARKNET,    /* Aligned corners; boxes come back by Darknet's rule too. */
    BESRA_SAMPLE_AS_PILLOW,     /* As OpenCV, but a picture that shrinks is averaged. */
    BESRA_SAMPLE_AS_TENSORFLOW, /* The first pixels are aligned, and the result is not rounded. */
} besra_sampling;

/* How the training framework turned a picture into the network's input. */
typedef struct {
    besra_resize resize;
    besra_channel_order channel_order;
    float mean[3], std[3];
    float pad_value;
    besra_sampling sampling;
    /* If not 0, the input's size follows each picture's shape: the short side gets this length,
     * unless the long one would then pass its limit. */
    int short_side, long_side_limit;
    bool rounds_size; /* A letterboxed side is rounded to the nearest pixel, not down. */
    bool is_guessed;  /* The file does not say what the mean and the std are. */
} besra_preprocess;

/* The input for a picture of this size, by a rule with a short side. */
void besra_preprocess_size(const besra_preprocess *rule, int64_t source_width,
                           int64_t source_height, int *width, int *height);

/* What makes a model's shapes static. Zero leaves a number as the model has it. */
typedef struct {
    int64_t batch, width, height;
    const besra_input_shape *shapes;
    const char *const *outputs; /* Inner tensors to give instead of the model's outputs. */
    int shape_count, output_count;
} besra_binding;

typedef struct {
    float score, iou;
} besra_tail_thresholds;

/* The nodes whose shapes depend on data. They run on the host, after the graph. */
typedef struct besra_tail besra_tail;
struct besra_tail {
    /* Takes the graph's outputs, and replaces the values of its own. */
    besra_status (*run)(besra_tail *tail, const besra_tensor *given, besra_error *error);
    besra_port *outputs; /* Their values are constants of the ports' types, in `results`. */
    bool *is_variable;   /* For each output: its shape may differ from run to run. */
    int output_count, node_count;
    besra_graph results;
    /* For the next run, in place of those of the file's NMS. NULL leaves the file's own. */
    const besra_tail_thresholds *thresholds;
};

/* A model with static shapes. */
typedef struct {
    besra_graph graph; /* It may point into the model. */
    besra_head head;
    besra_head_layout layout;
    besra_tail *tail;       /* With one, the caller's outputs are the tail's. */
    const char *cannot_run; /* Why it gives no tensors, or NULL. */
} besra_instance;

typedef struct {
    const char *format;
    bool (*recognises)(besra_bytes file);
    /* `path` is NULL for a model in memory. `file` is gone after the call. */
    besra_status (*load)(besra_model *model, const char *path, besra_bytes file,
                         const besra_model_options *options, besra_error *error);
    /* Release the instance whether this fails or not. */
    besra_status (*build)(const besra_model *model, besra_binding binding, besra_instance *instance,
                          besra_error *error);
    bool keeps_file; /* Its constants point into `file`, which then lasts as long as the model. */
    bool has_label_maps; /* Its class names may be in a .pbtxt file. */
} besra_importer;

struct besra_model {
    besra_region region;
    const char *name; /* For messages. */
    const besra_importer *importer;
    const void *source;       /* The importer's own. */
    besra_bytes weights_file; /* Loaded, if constants point into it. */
    besra_file_list files;
    besra_settings settings;
    int width, height, channels, layer_count; /* No channels if its first input is no picture. */
    uint64_t parameter_count;
    besra_preprocess preprocess;
    besra_head head;          /* Its levels belong to no instance. */
    const char **class_names; /* NULL, or one for each class, each NULL if it is blank. */
    const char *names_source;
    const char *warnings;
};

extern const besra_importer besra_darknet_importer, besra_onnx_importer, besra_tensorflow_importer,
    besra_transformers_importer;

/* Fills a zeroed model. Call besra_model_release after it, whether it fails or not. */
besra_status besra_model_import(besra_model *model, const char *path, besra_bytes file,
                                const besra_model_options *options, besra_error *error);
void besra_model_release(besra_model *model);
void besra_instance_release(besra_instance *instance);
void besra_model_warn(besra_model *model, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* The name and the limits of each ONNX operator in turn; NULL past the last. */
const char *besra_onnx_operator_at(size_t index, const char **limits);

#endif
