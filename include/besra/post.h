/* Decode and NMS on their own, for raw tensors from any engine. No model is needed.
 *
 * Every pointer in a call is on the device that the besra_post was created for. On a GPU a call
 * only queues kernels on the stream that you pass: it allocates nothing, waits for nothing, and
 * can be captured in a CUDA graph. On the CPU it runs on the calling thread. For equal input,
 * the CPU and the GPU give equal bits.
 *
 * Arrays are dense and row-major. B is the batch, N the boxes, C the classes, K the output rows.
 * Structs follow the compatibility rules of besra.h. docs/post.md has the exact semantics. */
#ifndef BESRA_POST_H
#define BESRA_POST_H

#include <besra/besra.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The kernels for one device. Immutable: any number of threads and streams may share it. */
typedef struct besra_post besra_post;
/* device is "cpu", "cuda" or "cuda:N". */
BESRA_API besra_status besra_post_create(const char *device, besra_post **out, besra_error *error);
BESRA_API void besra_post_destroy(besra_post *post); /* NULL is allowed. */

/* Memory and its length in bytes, which is checked. {0} leaves an optional array out. These two
 * structs never change. */
typedef struct {
    const void *data;
    size_t size;
} besra_input;
typedef struct {
    void *data;
    size_t size;
} besra_output;

/* The intersection over union of two boxes on the host, as NMS computes it. Each is x1, y1, x2, y2.
 * It is 0 if either has no area. */
BESRA_API float besra_box_iou(const float *a, const float *b);

/* The overlap of two oriented boxes on the host, as NMS computes it: 1 less the Hellinger distance
 * of their Gaussians. Each is the centre's x and y, width, height and radians, in pixels. */
BESRA_API float besra_probiou(const float *a, const float *b);

/* Pairs two lists of detections on the host. Each expected one, in order, takes the free found one
 * of its class that overlaps it most, by an IoU of more than a half; equal boxes without area count
 * as 1. For each found one, partners gets the index of its expected one or -1, and ious their IoU
 * or 0. */
BESRA_API void besra_detections_pair(const besra_detection *expected, size_t expected_count,
                                     const besra_detection *found, size_t found_count,
                                     int32_t *partners, float *ious);

/* ---- Priors ----------------------------------------------------------------------------------
 * Priors are constants, so they are computed on the host, as float [N,4] corners, ordered by
 * level, row, column and shape. Each call sets *count to N; with priors.data NULL it only counts.
 */

typedef struct {
    uint32_t width, height;
} besra_grid;

/* TensorFlow's SSD anchors, as GridAnchor_TRT and GridAnchorRect_TRT give them, in 0..1. */
typedef struct {
    uint32_t struct_size;
    uint32_t level_count; /* At least 2. */
    const besra_grid *grids;
    const float *aspect_ratios; /* Width over height. At least 3. */
    uint32_t aspect_ratio_count;
    float min_size, max_size; /* The first and the last level's scale; usually 0.2 and 0.95. */
    uint32_t reserved;        /* Zero. */
} besra_grid_anchors;
BESRA_API besra_status besra_priors_grid_anchors(const besra_grid_anchors *anchors,
                                                 besra_output priors, size_t *count,
                                                 besra_error *error);

/* One level of Caffe's SSD priors, as PriorBox_TRT gives them, in 0..1. */
typedef struct {
    uint32_t struct_size;
    uint32_t size_count;
    const float *min_sizes; /* In pixels. */
    const float *max_sizes; /* NULL, or a larger one for each. */
    const float *aspect_ratios;
    uint32_t aspect_ratio_count;
    uint32_t flip, clip; /* Add each ratio's reciprocal; clip to 0..1. */
    besra_grid grid, image;
    float step_x, step_y; /* In pixels. If either is 0, both are image / grid. */
    float offset;         /* Of a prior's centre in its cell; usually 0.5. */
} besra_prior_boxes;
BESRA_API besra_status besra_priors_prior_boxes(const besra_prior_boxes *boxes, besra_output priors,
                                                size_t *count, besra_error *error);

/* One level of RetinaNet's anchors, in pixels; shapes are ordered by ratio, then size. */
typedef struct {
    uint32_t struct_size;
    uint32_t size_count;
    const float *sizes;         /* The square root of each anchor's area. */
    const float *aspect_ratios; /* Height over width, as RetinaNet has them. */
    uint32_t aspect_ratio_count;
    uint32_t round; /* Round half sizes to whole pixels, as torchvision does. */
    besra_grid grid;
    float step_x, step_y;
    float offset;      /* 0 for torchvision and Detectron2, 0.5 for Keras. */
    uint32_t reserved; /* Zero. */
} besra_retina_anchors;
BESRA_API besra_status besra_priors_retina_anchors(const besra_retina_anchors *anchors,
                                                   besra_output priors, size_t *count,
                                                   besra_error *error);

/* ---- Decode ----------------------------------------------------------------------------------
 * Inputs are BESRA_F32 or BESRA_F16, as `type` says. Results are float, and not clipped.
 * Start each struct from {.struct_size = sizeof ...}: zero is every optional field's default. */

typedef int32_t besra_box_format;
enum { BESRA_BOXES_CORNERS, BESRA_BOXES_CENTRE /* x, y, width, height */ };

typedef int32_t besra_ssd_code; /* TensorRT's codeType. */
enum {
    BESRA_SSD_CORNER,
    BESRA_SSD_CENTRE_SIZE,
    BESRA_SSD_CORNER_SIZE,
    BESRA_SSD_TF_CENTRE /* Offsets are y, x, height, width; priors and boxes are x first. */
};

typedef struct {
    uint32_t struct_size;
    besra_type type; /* Of the offsets. */
    uint32_t batch, prior_count;
    uint32_t boxes_per_prior; /* L. Default 1; C where each class has its own box. */
    besra_ssd_code code;
    besra_box_format prior_format;
    uint32_t priors_per_image; /* Non-zero: priors and variances are [B,N,4]. */
    float variance[4];         /* Usually 0.1, 0.1, 0.2, 0.2; all 1 if already applied. */
    besra_input offsets;       /* [B,N,L,4] */
    besra_input priors;        /* float [N,4] */
    besra_input variances;     /* Optional, float [N,4]: replaces `variance`. */
    besra_output boxes;        /* [B,N,L,4] corners */
    uint32_t clip;             /* Non-zero: clip the boxes to 0..1, as TensorFlow may before NMS. */
    uint32_t reserved;         /* Zero. */
} besra_ssd_decode;
BESRA_API besra_status besra_decode_ssd(const besra_post *post, const besra_ssd_decode *decode,
                                        void *stream, besra_error *error);

typedef int32_t besra_score_function;
enum { BESRA_SCORES_RAW, BESRA_SCORES_SIGMOID, BESRA_SCORES_SOFTMAX };

typedef struct {
    uint32_t struct_size;
    besra_type type;
    besra_score_function function;
    uint32_t class_count;
    size_t row_count;    /* B * N */
    besra_input logits;  /* [rows,C] */
    besra_output scores; /* [rows,C]; may be the logits themselves if those are float. */
} besra_score_decode;
BESRA_API besra_status besra_decode_scores(const besra_post *post, const besra_score_decode *decode,
                                           void *stream, besra_error *error);

#define BESRA_YOLO_MAX_ANCHORS 32

typedef int32_t besra_yolo_box;
enum {
    BESRA_YOLO_EXPONENTIAL, /* v2, v3, v4: size = exp(t) * anchor */
    BESRA_YOLO_SQUARED,     /* new_coords, v5, v7: size = (2 sigmoid(t))^2 * anchor */
    BESRA_YOLO_GAUSSIAN,    /* Exponential, with an uncertainty after each of the four fields. */
    BESRA_YOLO_OFFSETS,     /* YOLOX: centre = (t + cell) * stride, size = exp(t) * stride */
    BESRA_YOLO_DISTANCES,   /* v6, v8, 11: left, top, right, bottom from the cell's centre */
    BESRA_YOLO_DECODED      /* Ultralytics' exports: centre and size, ready to use */
};

typedef int32_t besra_yolo_layout; /* A anchors of F fields: the box, objectness, the classes. */
enum {
    BESRA_YOLO_AFHW, /* [B,A*F,H,W]: Darknet, and a convolution's output in PyTorch */
    BESRA_YOLO_HWAF, /* [B,H,W,A*F]: TensorFlow; or [B,N,F] with one anchor */
    BESRA_YOLO_AHWF  /* [B,A,H,W,F]: the raw heads of v5 and v7 */
};

/* One level. Its rows, by cell and then anchor, go to first_row onwards in the results. */
typedef struct {
    uint32_t struct_size;
    besra_type type;
    uint32_t batch, class_count;
    besra_grid grid;
    besra_yolo_layout layout;
    besra_yolo_box box;
    besra_score_function class_function;
    uint32_t activated;     /* Non-zero: the box's and objectness's sigmoids are applied already. */
    uint32_t no_objectness; /* Non-zero: the classes follow the box directly. */
    uint32_t bins;          /* For each of the distances. Default 1: plain numbers. */
    float scale_xy;         /* Default 1; 2 for v5 and v7. */
    float stride_x, stride_y; /* A cell's size, in the units of the anchors and the boxes. */
    uint32_t anchor_count;    /* Default 1. */
    const float *anchors;     /* On the host: width, height pairs. */
    uint32_t first_row;
    uint32_t row_count;  /* N, over all levels. Default: just this level's rows. */
    size_t image_stride; /* In elements, for a level inside a larger tensor. Default: dense. */
    besra_input head;
    besra_output boxes;  /* [B,N,4] corners */
    besra_output scores; /* [B,N,C]: objectness times each class's probability */
} besra_yolo_decode;
BESRA_API besra_status besra_decode_yolo(const besra_post *post, const besra_yolo_decode *decode,
                                         void *stream, besra_error *error);

/* Gives a box for each cell, and a score of 0 wherever a class is not at a 3x3 peak. Pass both to
 * besra_nms with BESRA_OVERLAP_NONE for the best K. */
typedef struct {
    uint32_t struct_size;
    besra_type type;
    uint32_t batch, class_count;
    besra_grid grid;
    uint32_t activated;  /* Non-zero: the heat map has had its sigmoid. */
    float stride;        /* A cell's size in the units of the boxes; usually 4. */
    besra_input heat;    /* [B,C,H,W] */
    besra_input sizes;   /* [B,2,H,W], in cells */
    besra_input offsets; /* Optional [B,2,H,W]; without it, centres are the cells' own. */
    besra_output boxes;  /* [B,H*W,4] corners */
    besra_output scores; /* [B,H*W,C] */
} besra_centernet_decode;
BESRA_API besra_status besra_decode_centernet(const besra_post *post,
                                              const besra_centernet_decode *decode, void *stream,
                                              besra_error *error);

/* ---- Compaction ------------------------------------------------------------------------------ */

/* Keeps, in order, the rows in which any of the tested columns is above the threshold. */
typedef struct {
    uint32_t struct_size;
    besra_type type;
    uint32_t batch, row_count, column_count;
    uint32_t first_tested, tested_count; /* Default 0, 0: from the first column to the last. */
    uint32_t inclusive;                  /* Non-zero: the threshold itself passes too. */
    float threshold;
    uint32_t capacity;      /* K. Default: all N rows. */
    besra_input rows;       /* [B,N,columns] */
    besra_output counts;    /* int32 [B]: rows kept, at most K */
    besra_output kept;      /* Optional [B,K,columns], of the input's type; padded with 0 */
    besra_output indices;   /* Optional int32 [B,K]; padded with -1 */
    besra_output truncated; /* Optional int32 [B]: BESRA_TRUNCATED_OUTPUT if more rows passed */
    besra_output workspace;
} besra_compaction;
BESRA_API besra_status besra_compact_workspace_size(const besra_post *post,
                                                    const besra_compaction *compaction,
                                                    size_t *size, besra_error *error);
BESRA_API besra_status besra_compact(const besra_post *post, const besra_compaction *compaction,
                                     void *stream, besra_error *error);

/* ---- NMS -------------------------------------------------------------------------------------
 * Candidates are walked by falling score. Of equal scores the lower box comes first, then the
 * lower class. A NaN score is no candidate. */

typedef int32_t besra_overlap;
enum {
    BESRA_OVERLAP_IOU,
    BESRA_OVERLAP_DISTANCE, /* Darknet's greedynms (beta 0.6) and diounms. */
    BESRA_OVERLAP_NONE,     /* Suppress nothing: threshold, sort and cut. */
    /* For oriented boxes, with Ultralytics' rule: besra_probiou, and a box that was dropped still
     * suppresses. It needs `angles`, and looks at an image's best 30,000 candidates. */
    BESRA_OVERLAP_PROBIOU
};

typedef int32_t besra_pixel_sides; /* Whether a side is x2 - x1 + 1. */
enum { BESRA_SIDES_CONTINUOUS, BESRA_SIDES_PLUS_ONE, BESRA_SIDES_PLUS_ONE_IN_AREAS };

typedef int32_t besra_soft_nms;
enum { BESRA_SOFT_NONE, BESRA_SOFT_LINEAR, BESRA_SOFT_GAUSSIAN };

typedef int32_t besra_nms_preset;
enum {
    BESRA_NMS_DEFAULT,
    BESRA_NMS_BATCHED_TRT,
    BESRA_NMS_EFFICIENT_TRT,
    BESRA_NMS_SSD_TRT, /* NMS_TRT, after besra_decode_ssd. */
    BESRA_NMS_ONNX,
    BESRA_NMS_TORCHVISION
};

enum {
    BESRA_TRUNCATED_OUTPUT = 1,    /* A limit left out a box that would have been kept. */
    BESRA_TRUNCATED_CANDIDATES = 2 /* top_k or top_k_per_class left out candidates. */
};

/* Comments give the values of BESRA_NMS_DEFAULT. */
typedef struct {
    uint32_t struct_size;
    besra_type type; /* Of boxes and scores, in and out. BESRA_F32. */
    uint32_t batch, box_count, class_count;
    besra_box_format box_format; /* Corners. Results are always corners. */
    uint32_t boxes_per_class;    /* Non-zero: boxes are [B,N,C,4]. */
    uint32_t scores_by_class;    /* Non-zero: scores are [B,C,N]. */
    uint32_t logits;             /* Non-zero: apply a sigmoid to the scores. */

    float score_threshold;    /* 0.25. -INFINITY for none. */
    uint32_t score_inclusive; /* Non-zero: the threshold itself passes too. */
    int32_t background_class; /* Never a candidate. -1: none. */
    uint32_t best_class;      /* Non-zero: only a box's best class is a candidate. */
    uint32_t top_k_per_class; /* Look only at so many of a class's candidates. 0: all. */
    uint32_t top_k;           /* Then only at so many of an image's. 0: all. */

    besra_overlap overlap;  /* IoU */
    float iou_threshold;    /* 0.45 */
    uint32_t iou_inclusive; /* Non-zero: the threshold itself suppresses too. */
    float beta;             /* 0.6, for BESRA_OVERLAP_DISTANCE. */
    besra_pixel_sides sides;
    uint32_t sort_corners; /* 1: flipped corners are compared as if sorted. */
    uint32_t agnostic;     /* Non-zero: different classes suppress each other too. */
    besra_soft_nms soft;   /* Lower overlapping scores instead of dropping them. */
    float soft_sigma;      /* 0.5: Gaussian weights are exp(-IoU^2 / sigma). */

    uint32_t max_per_class;  /* Boxes kept of each class. 0: no limit. */
    uint32_t max_detections; /* K. 300. 0: no limit, so K is the number of possible candidates. */
    uint32_t clip;           /* Non-zero: clip the results to 0..1. */
    int32_t padding_class;   /* -1 */
    besra_type class_type;   /* BESRA_I32; or BESRA_F32 or BESRA_F16. */
    uint32_t skip_outside;   /* Non-zero: a box with no area inside 0..1 is no candidate. */
} besra_nms_options;

BESRA_API besra_status besra_nms_options_init(besra_nms_options *options, size_t size,
                                              besra_nms_preset preset, besra_error *error);

/* All but boxes, scores and workspace are optional. Rows past the count are padded with zeros,
 * padding_class, and an index of -1. */
typedef struct {
    uint32_t struct_size;
    uint32_t reserved;         /* Zero. */
    besra_input boxes;         /* [B,N,4] */
    besra_input scores;        /* [B,N,C] */
    besra_input class_ids;     /* int32 [B,N]: each box's one class, with C = 1 */
    besra_input box_counts;    /* int32 [B]: only so many boxes are real, as after besra_compact */
    besra_output counts;       /* int32 [B] */
    besra_output truncated;    /* int32 [B]: BESRA_TRUNCATED_ bits */
    besra_output kept_boxes;   /* [B,K,4] */
    besra_output kept_scores;  /* [B,K] */
    besra_output kept_classes; /* [B,K] of class_type */
    besra_output kept_indices; /* int32 [B,K]: each box's place among the N */
    besra_output ssd_rows;     /* [B,K,7] of image, class, score, x1, y1, x2, y2, as NMS_TRT */
    /* int64 [B*K,3] of image, class, box, as ONNX: ordered by image, class and falling score.
     * The sum of the counts are real, and the rest are -1. */
    besra_output onnx_rows;
    besra_output workspace; /* Aligned to 16 bytes; its contents do not matter. */
    /* [B,N], for BESRA_OVERLAP_PROBIOU: radians by which each box is turned about its centre.
     * kept_boxes are not turned; kept_indices find their angles. */
    besra_input angles;
} besra_nms_arrays;

/* The workspace's size in bytes, and K. Either pointer may be NULL. */
BESRA_API besra_status besra_nms_sizes(const besra_post *post, const besra_nms_options *options,
                                       size_t *workspace_size, size_t *output_rows,
                                       besra_error *error);
BESRA_API besra_status besra_nms(const besra_post *post, const besra_nms_options *options,
                                 const besra_nms_arrays *arrays, void *stream, besra_error *error);
/* Times besra_nms, `count` times over, in milliseconds. On a GPU each run replays a CUDA graph
 * between two events. Blocks. */
BESRA_API besra_status besra_nms_time(const besra_post *post, const besra_nms_options *options,
                                      const besra_nms_arrays *arrays, double *times, size_t count,
                                      besra_error *error);

#ifdef __cplusplus
}
#endif
#endif
