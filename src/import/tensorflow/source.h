/* What the parts of the TensorFlow importer share. */
#ifndef BESRA_IMPORT_TENSORFLOW_SOURCE_H
#define BESRA_IMPORT_TENSORFLOW_SOURCE_H

#include "import/ssd_layers.h"
#include "import/tensorflow/translate.h"
#include "model/model.h"

/* How a picture reaches the network. */
typedef struct {
    tf_node *placeholder;
    tf_ref start; /* The resized and normalised picture, where detecting enters the graph. */
    besra_type type;
    int64_t dims[4];       /* Of the placeholder: N, H, W, C. -1 where it leaves one open. */
    int64_t width, height; /* Of `start`. */
    bool resizes, has_own_size;
    bool takes_bytes; /* So its own arithmetic is all the normalising that there is. */
    besra_preprocess preprocess;
} tf_picture;

/* Which outputs the graph's own NMS gives, and in which form. */
typedef enum { TF_NO_NMS_OUTPUTS, TF_DETECTION_API_OUTPUTS, TF_LITE_OUTPUTS } tf_ending;

/* An SSD's head. Only the tensors that it names are computed; the engine does the rest. */
typedef struct {
    tf_ref offsets, scores; /* Of any shapes that hold [B,N,4] and [B,N,columns]. */
    besra_ssd_head ssd;
    const float *priors; /* [N,4] corners, x first. */
    tf_ref prior_boxes;  /* Or OpenCV's, which follow the input's size. */
    tf_ending ending;
} tf_detector;

typedef struct {
    tf_graph graph;
    tf_picture picture;
    tf_detector detector;
    bool states_head; /* Otherwise the detector is unused. */
    tf_ref *outputs;  /* If the graph has its own NMS, what that reads. */
    int output_count;
} tf_model;

/* What the file is and what to do with it, if it is TensorFlow's but no graph; otherwise NULL. */
const char *tf_other_file(besra_bytes file);
bool tf_is_binary_graph(besra_bytes file);
bool tf_is_text_graph(besra_bytes file);
/* Reads a graph, with the text graph or the weights that belong to it, and links it. */
besra_status tf_read_graph(besra_model *model, const char *path, besra_bytes file,
                           const besra_model_options *options, tf_graph *graph, besra_error *error);
/* Fails for a graph that is not frozen, or is of another kind of detector. */
void tf_refuse_other_graphs(besra_builder *b, const tf_graph *graph);

/* Cuts the loops out of the graph, and gives the picture a value in the translator. */
void tf_read_picture(tf_translator *t, const besra_settings *settings, tf_picture *picture);
/* A new input of the graph, as TensorFlow sees it. `dims` are N, H, W and C. */
besra_value *tf_new_picture(tf_translator *t, const int64_t *dims);

/* Each fills in the detector, or fails. */
#define TF_NMS_OPS                                                                                 \
    "NonMaxSuppression|NonMaxSuppressionV2|NonMaxSuppressionV3|NonMaxSuppressionV4|"               \
    "NonMaxSuppressionV5|CombinedNonMaxSuppression"
#define TF_LITE_OP "TFLite_Detection_PostProcess"
#define TF_OPENCV_OP "DetectionOutput"
void tf_read_nms_nodes(tf_translator *t, tf_detector *d);
void tf_read_lite_node(tf_translator *t, tf_detector *d);
void tf_read_opencv_node(tf_translator *t, tf_detector *d);
/* For a graph without an NMS. Returns false if it holds no anchors. */
bool tf_read_bare_outputs(tf_translator *t, const tf_model *source, tf_detector *d);

/* Finds the offsets, priors and variances behind boxes that the graph decodes itself. */
void tf_read_decoder(tf_translator *t, tf_ref boxes, tf_detector *d);
/* Finds the logits and their function behind some scores, once the rows are known. The logits get a
 * value that stands for them, to which tf_first_column traces. */
void tf_read_scores(tf_translator *t, tf_ref scores, tf_detector *d);
/* Checks that `scores` are a run of the logits' columns, and gives the first and their number. */
int64_t tf_first_column(tf_translator *t, tf_ref scores, const tf_detector *d, int64_t *count);

/* The names of the outputs of the graph's own NMS, in their order. */
enum { TF_NMS_OUTPUT_COUNT = 4 };
const char *const *tf_nms_output_names(tf_ending ending);
/* A tail that gives those of `ports` that have no value, from the graph's last two outputs, which
 * are the offsets and the scores. The others are the graph's first outputs. */
besra_tail *tf_nms_tail(besra_builder *b, const tf_detector *d, const besra_port *ports, int count);

besra_status tf_build(const besra_model *model, besra_binding binding, besra_instance *instance,
                      besra_hints *hints, besra_error *error);
/* The memory that constants may take while a model is read or built. */
int64_t tf_byte_limit(const besra_model *model, besra_binding binding);

#endif
