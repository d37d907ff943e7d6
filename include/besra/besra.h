/* Besra: object detection from a stock model file, on the CPU or an NVIDIA GPU.
 *
 * Load a model, create an engine from it, pass frames, read boxes. The library never prints,
 * exits or changes the locale, and the caller never handles a CUDA context.
 *
 * Compatibility: enum values and struct fields are only ever appended. Structs that you fill
 * begin with struct_size; fields past it take their defaults, and a non-zero field that this
 * library does not know is an error. Structs that the library fills are passed with their size. */
#ifndef BESRA_BESRA_H
#define BESRA_BESRA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define BESRA_API __attribute__((visibility("default")))
#else
#define BESRA_API
#endif

#define BESRA_VERSION_MAJOR 0
#define BESRA_VERSION_MINOR 1
#define BESRA_VERSION_PATCH 0

/* The version of the library that is running, as "MAJOR.MINOR.PATCH". */
BESRA_API const char *besra_version(void);

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef int32_t besra_status;
enum {
    BESRA_OK,
    BESRA_ERR_ARGUMENT,    /* The call is wrong; nothing was done. */
    BESRA_ERR_IO,          /* A file could not be read or written. */
    BESRA_ERR_MALFORMED,   /* A file is damaged or contradicts itself. */
    BESRA_ERR_UNSUPPORTED, /* A file is valid, but asks for something that Besra does not do. */
    BESRA_ERR_MEMORY,      /* Host or device memory ran out. */
    BESRA_ERR_DEVICE,      /* The device is missing, unusable or failed. */
    BESRA_ERR_NUMERIC,     /* The network produced an infinity or a NaN. */
    BESRA_ERR_CANCELLED,   /* The caller asked for the work to end early. */
    BESRA_ERR_EXISTS       /* An output would replace a file that must be kept. */
};

/* Written on failure. Every function accepts NULL in its place. */
typedef struct {
    char message[1024];
} besra_error;

/* ---- Devices and their memory ---------------------------------------------------------------- */

typedef struct {
    char id[16];           /* What to pass as a device: "cpu", "cuda:0". */
    char name[128];        /* "NVIDIA H100 80GB HBM3" */
    char architecture[16]; /* "sm_90", "x86_64" */
    char kernels[96];      /* The kernel families built in that it can run, fastest last. */
    uint64_t memory_bytes;
    /* Bit 1 << p is set if the device has arithmetic for the besra_precision p that is meant to be
     * faster than FP32. On the CPU, BESRA_CPU_KERNELS can take it away. */
    uint64_t fast_precisions;
} besra_device_info;

/* The CPU, which is device 0, plus every GPU that the driver shows. */
BESRA_API size_t besra_device_count(void);
BESRA_API besra_status besra_device_get_info(size_t index, besra_device_info *info, size_t size,
                                             besra_error *error);
/* BESRA_OK if this build and the driver give at least one GPU; otherwise the reason. */
BESRA_API besra_status besra_cuda_check(besra_error *error);
/* Non-zero if there is reason to expect a GPU: the machine has one of NVIDIA's, or the environment
 * names one. Otherwise a fallback to the CPU is not worth a message. */
BESRA_API int besra_cuda_is_expected(void);
/* The GPU code built in, as "sm_75 sm_80 ... compute_80"; empty in a CPU-only build. */
BESRA_API const char *besra_cuda_architectures(void);

typedef int32_t besra_memory;
enum {
    BESRA_MEMORY_HOST,  /* Any host pointer. Page-locked memory is copied to a GPU faster. */
    BESRA_MEMORY_DEVICE /* On the engine's GPU, in its primary context. On the CPU, the host. */
};

/* The elements of a tensor or of a result field. */
typedef int32_t besra_type;
enum { BESRA_F32, BESRA_F16, BESRA_I32, BESRA_I64, BESRA_U8, BESRA_I8, BESRA_BOOL };

#define BESRA_MAX_RANK 8

/* Memory for programs that do not use CUDA themselves. For a GPU, BESRA_MEMORY_HOST is
 * page-locked. Reads and writes block, and are ordered with the default stream. */
typedef struct besra_buffer besra_buffer;
BESRA_API besra_status besra_buffer_create(const char *device, besra_memory memory, size_t size,
                                           besra_buffer **out, besra_error *error);
BESRA_API void besra_buffer_destroy(besra_buffer *buffer); /* NULL is allowed. */
BESRA_API void *besra_buffer_data(const besra_buffer *buffer);
BESRA_API besra_status besra_buffer_write(besra_buffer *buffer, size_t offset, const void *from,
                                          size_t size, besra_error *error);
BESRA_API besra_status besra_buffer_read(const besra_buffer *buffer, size_t offset, void *to,
                                         size_t size, besra_error *error);

/* ---- Models ---------------------------------------------------------------------------------- */

typedef struct besra_model besra_model; /* Immutable; share it between threads and engines. */

typedef int32_t besra_resize;
enum {
    BESRA_RESIZE_DEFAULT, /* As the model says. */
    BESRA_RESIZE_STRETCH,
    BESRA_RESIZE_LETTERBOX,
    BESRA_RESIZE_LETTERBOX_TOP_LEFT,
    BESRA_RESIZE_CENTRE_CROP /* The short side fits the input, and the rest is cut off. */
};

/* What a model's results hold. */
typedef int32_t besra_task;
enum {
    BESRA_TASK_NONE,     /* No head was recognised: the model gives only raw tensors. */
    BESRA_TASK_DETECT,   /* Detections. */
    BESRA_TASK_POSE,     /* Detections, each with BESRA_FIELD_KEYPOINTS. */
    BESRA_TASK_SEGMENT,  /* Detections, each with a mask. */
    BESRA_TASK_OBB,      /* Detections, each with BESRA_FIELD_ORIENTED_BOXES. */
    BESRA_TASK_BOX_3D,   /* Detections, each with BESRA_FIELD_BOXES_3D and _CORNERS_3D. */
    BESRA_TASK_CLASSIFY, /* No detections, but BESRA_FIELD_CLASS_SCORES. */
    BESRA_TASK_SEMANTIC, /* No detections, but BESRA_FIELD_CLASS_MAP. */
    BESRA_TASK_DEPTH,    /* No detections, but BESRA_FIELD_DEPTH. */
    BESRA_TASK_MATTE     /* No detections, but BESRA_FIELD_ALPHA. */
};

/* "detect", "pose", "segment", "obb", "3d", "classify", "semantic", "depth" or "matte"; NULL for
 * any other value. */
BESRA_API const char *besra_task_name(besra_task task);

typedef int32_t besra_channel_order;
enum { BESRA_CHANNELS_DEFAULT, BESRA_CHANNELS_RGB, BESRA_CHANNELS_BGR };

typedef struct {
    uint32_t struct_size;
    uint32_t random_weights; /* Non-zero: make up weights, to time a model without them. */
    const char
        *weights_path;   /* Default NULL: the .weights beside a .cfg, or the .pb beside a .pbtxt. */
    const void *weights; /* Or the weights in memory. They are copied. */
    size_t weights_size;
    /* A .names, .data or label map; or "coco" or "voc". Default NULL: look beside the model. */
    const char *names_path;
    const char *names; /* Or the class names themselves, one a line. */
    besra_resize resize;
    besra_channel_order channel_order;
    /* Three values each, or NULL for the model's own. The network is given
     * (pixel in 0..255 - mean) / std, in its channel order. */
    const float *mean, *std;
    const float *pad_value; /* The letterbox's fill, in 0..255; or NULL for the model's own. */
    /* A settings file, which the options here override. Default NULL: the .besra file beside the
     * model, if there is one. "" is none. */
    const char *settings_path;
    /* The input size that the model has from here on, if its file leaves that open. Default 0. */
    uint32_t width, height;
    /* For what a file does not say; docs/onnx.md has the kinds. Default NULL: recognise it. */
    const char *head;
    const char *priors_path; /* A .npy file of [N,4] centres and sizes, in 0..1. */
    const float *priors;     /* Or the same in memory. */
    const float *variances;  /* Four. Default NULL: 0.1, 0.1, 0.2, 0.2 for an SSD. */
    const float *anchors; /* Width and height pairs in pixels, for a YOLO exported without them. */
    uint32_t prior_count, anchor_count;
    /* For a file that neither says nor shows its task. One that contradicts the file is an error.
     * Default NULL; otherwise as besra_task_name gives it. */
    const char *task;
    /* For BESRA_TASK_BOX_3D: the camera's 3x4 projection matrix, row by row, in the picture's
     * pixels. Default NULL: KITTI's focal length, and the picture's centre. */
    const float *camera;
    /* "bilinear" or "area", as in OpenCV; "antialiased", which is Pillow's bilinear; or "bicubic",
     * as in Pillow. Default NULL: the model's own. */
    const char *interpolation;
    /* For BESRA_RESIZE_CENTRE_CROP: how much of the short side is kept, such as 0.875 for 224 of
     * 256. Default NULL: the model's own, or else all. */
    const float *crop_fraction;
    /* For MTCNN: the side of the smallest face to look for, in the picture's pixels. Default NULL:
     * 40. */
    const float *min_face;
} besra_model_options;

BESRA_API void besra_model_options_init(besra_model_options *options, size_t size);
/* options may be NULL. On failure *out is NULL. The format is recognised by content, and a folder
 * stands for the model in it. Once it is loaded, its files may be changed or removed. */
BESRA_API besra_status besra_model_load(const char *path, const besra_model_options *options,
                                        besra_model **out, besra_error *error);
/* The same from memory. Nothing that was passed is needed after the call. */
BESRA_API besra_status besra_model_load_memory(const void *data, size_t size,
                                               const besra_model_options *options,
                                               besra_model **out, besra_error *error);
BESRA_API void besra_model_destroy(besra_model *model); /* NULL is allowed. */

/* Its strings live as long as the model. */
typedef struct {
    const char *format; /* "darknet", "onnx", "tensorflow", "tflite", "caffe", "transformers" */
    const char *head;   /* The head that was recognised, in words; NULL if none. */
    const char *nms;    /* The overlap measure that NMS uses, in words; NULL if none. */
    const char *names_source; /* Where the class names came from; NULL if there are none. */
    const char *warnings;     /* What the user should know, one a line; NULL if nothing. */
    uint64_t parameter_count;
    uint32_t layer_count;             /* As the file counts them. */
    uint32_t class_count;             /* 0 without a head, or if the model does not tell. */
    uint32_t width, height, channels; /* The model's own input. */
    besra_resize resize;
    besra_channel_order channel_order;
    float mean[3], std[3];
    float score_threshold, iou_threshold; /* The defaults for this model. */
    float pad_value;                      /* The letterbox's fill, in 0..255; -1 for the mean. */
    const char *head_problem;             /* Why no head was recognised; otherwise NULL. */
    const char *settings_path;            /* The settings file that was read; otherwise NULL. */
    /* Not 0 for a model such as DETR, whose input has the shape of each picture: its short side
     * gets this length, unless the long one would pass the limit. See besra_engine_options.width.
     */
    uint32_t short_side, long_side_limit;
    besra_task task;
    uint32_t keypoint_count; /* Of each detection; 0 unless the task is BESRA_TASK_POSE. */
    /* What said how it takes pixels: a path, or words such as "its metadata". NULL if nothing did.
     * It then cannot detect, and the problem lists the options of each known variant. */
    const char *preprocessing_source, *preprocessing_problem;
    /* What the columns of each output were found to be, a line for each; NULL if the file states
     * its head. */
    const char *head_columns;
    /* As in besra_model_options; or "darknet" or "tensorflow", for those frameworks' own. */
    const char *interpolation;
    double crop_fraction;
    uint64_t scores_keypoints; /* 0 if it gives only their places. */
} besra_model_info;

BESRA_API void besra_model_get_info(const besra_model *model, besra_model_info *info, size_t size);
/* UTF-8, or whatever the names file held. NULL if the class has no name. */
BESRA_API const char *besra_model_class_name(const besra_model *model, int32_t class_id);
/* The path of each file that was read for the model, in turn, and NULL past the last: the model
 * itself, its weights or external data, names, settings and priors. It lives as long as the model.
 */
BESRA_API const char *besra_model_file(const besra_model *model, size_t index);

/* A way in which a training framework turns a picture into the network's input. Its strings are
 * static, and its other fields are values for besra_model_options. */
typedef struct {
    const char *name;  /* "yolox" */
    const char *users; /* The frameworks and models that have it, in words. */
    besra_resize resize;
    besra_channel_order channel_order;
    float mean[3], std[3];
    float pad_value;   /* -1 for the mean. */
    uint32_t is_usual; /* Non-zero: the family of the model that was asked about uses it. */
} besra_preprocessing;

/* Gives each known one in turn, and returns 0 past the last. model may be NULL. */
BESRA_API int besra_known_preprocessing(const besra_model *model, size_t index,
                                        besra_preprocessing *preprocessing, size_t size);

/* The name of each ONNX operator that Besra computes, in turn, and NULL past the last. If limits is
 * not NULL, it gets what is not supported of the operator, or NULL. */
BESRA_API const char *besra_onnx_operator(size_t index, const char **limits);

/* Class names without a model, from a .names or .data file that must hold class_count of them. */
typedef struct besra_names besra_names;
BESRA_API besra_status besra_names_load(const char *path, uint32_t class_count, besra_names **out,
                                        besra_error *error);
BESRA_API void besra_names_destroy(besra_names *names); /* NULL is allowed. */
/* NULL if the class has no name, or names is NULL. */
BESRA_API const char *besra_names_get(const besra_names *names, int32_t class_id);

/* ---- Engines --------------------------------------------------------------------------------- */

/* A model compiled for one device, size, batch and precision. Any thread may use it, but only
 * one at a time. */
typedef struct besra_engine besra_engine;

typedef int32_t besra_precision;
enum {
    BESRA_PRECISION_DEFAULT, /* FP16 on GPUs that are faster in it, otherwise FP32. */
    BESRA_PRECISION_FP32,
    BESRA_PRECISION_FP16, /* GPUs, and Arm with FHM. Sums, decode and NMS stay in FP32. */
    /* By a calibration, or by the scales in a quantised ONNX file. The other layers are FP16 on a
     * GPU, and FP32 on the CPU. */
    BESRA_PRECISION_INT8,
    /* CPUs with AVX-512 BF16, with or without AMX. Sums, decode and NMS stay in FP32. The first
     * engine that uses AMX, in BF16 or INT8, asks Linux to allow it for the process. From then on,
     * sigaltstack refuses a stack that is smaller than sysconf(_SC_MINSIGSTKSZ). */
    BESRA_PRECISION_BF16
};

/* This struct never changes. */
typedef struct {
    const char *name; /* NULL for the input at the same place as this in its list. */
    const int64_t *dims;
    size_t rank;
} besra_input_shape;

typedef struct {
    uint32_t struct_size;
    uint32_t batch; /* The most frames in one call. Default 0: the model's own, usually 1. */
    /* Network input in pixels. Default 0: the model's own. For a model with a short_side, and an
     * Ultralytics export with an open size, it then follows the shape of each frame. */
    uint32_t width, height;
    besra_precision precision;
    uint32_t threads;   /* On the CPU. Default 0: one for each core that the process may use. */
    uint32_t in_flight; /* Batches that may be submitted before one is waited for. Default 1. */
    /* Tensors for besra_engine_run to give instead of the model's outputs, by name. An engine
     * that names any cannot detect. Default 0. */
    uint32_t output_count;
    const char *const *outputs;
    /* For besra_engine_run: shapes that settle what the model and the options above leave open.
     * besra_engine_get_input gives the outcome. Default 0. */
    const besra_input_shape *input_shapes;
    size_t input_shape_count;
    /* Not NULL: a GPU times its kernels on this network and takes the fastest, which takes seconds.
     * The outcome is kept in this folder and used again, unless it is "". The CPU has nothing to
     * tune. Default NULL: kernels are chosen by their shapes. */
    const char *tuning_folder;
    const char *calibration_path; /* For INT8: a file of besra_calibrate's. Default NULL. */
    /* For small objects: each frame is also seen as overlapping tiles of this many of its pixels,
     * and their detections are merged. Both may be BESRA_TILES_AUTO. Default 0: no tiles. */
    uint32_t tile_width, tile_height;
    /* A classifier or a detector, which is given each detection's box as a region. It must outlive
     * the engine, and runs with its own thresholds. See besra_results_second. Default NULL. */
    const besra_model *second_model;
    const int32_t *second_classes; /* It looks only at detections of these. Default NULL: all. */
    size_t second_class_count;
    /* On the CPU: so many of the batches in flight run at once, each on its share of the threads.
     * That gives more frames a second, and each takes longer. An engine with tiles, a second model
     * or NMS inside its file ignores it. Default 0: one at a time. */
    uint64_t side_by_side;
    /* On a GPU: fewer frames than `batch` run as a batch of the next power of two, and so finish
     * sooner. A frame's last bits then depend on how many came with it. INT8 ignores it, since
     * the batch decides which layers take it. Default 0: every batch costs as much as a full one.
     */
    uint64_t shrinks_batches;
} besra_engine_options;

#define BESRA_TILES_AUTO 4294967295 /* The size of the network's input. */

BESRA_API void besra_engine_options_init(besra_engine_options *options, size_t size);
/* device is "cpu", "cuda", "cuda:N" or "auto" (NULL is "auto"). Only "auto" falls back to the
 * CPU, and besra_engine_info.fallback then says why. options may be NULL. The model must outlive
 * the engine. On failure *out is NULL and nothing is left to free. */
BESRA_API besra_status besra_engine_create(const besra_model *model, const char *device,
                                           const besra_engine_options *options, besra_engine **out,
                                           besra_error *error);
/* Waits for whatever is in flight. NULL is allowed. */
BESRA_API void besra_engine_destroy(besra_engine *engine);

/* Its strings live as long as the engine. */
typedef struct {
    const char *device;      /* "cpu", "cuda:0" */
    const char *device_name; /* "NVIDIA H100 80GB HBM3" */
    const char *kernels;     /* The fastest kernel family in use: "mma", "avx2". */
    const char *fallback;    /* Why "auto" did not take a GPU; otherwise NULL. */
    uint64_t flops;          /* Of one batch; a multiply and add count as two. */
    uint64_t weight_bytes;   /* As packed for the kernels. */
    uint64_t arena_bytes;    /* Activations of one batch. */
    uint64_t live_bytes;     /* The most activations alive at once: the least an arena needs. */
    uint32_t batch, width, height;
    besra_precision precision;
    uint32_t threads, in_flight;
    uint32_t input_count, output_count, layer_count;
    uint32_t can_detect; /* 0 for a model without a head, or with chosen outputs. */
    /* The nodes whose shapes depend on data, which run last, on the host and slowly. They run for
     * besra_engine_run, and for detecting too if detects_on_host is set. */
    uint32_t host_node_count, detects_on_host;
    uint64_t timed_layer_count; /* By tuning. 0 if an earlier outcome was used. */
    uint64_t int8_flops;        /* The part of flops that is done in INT8. */
    /* Non-zero: the input's size follows each frame's shape. See besra_engine_input_size. */
    uint64_t follows_frames;
    /* The present one, and the lowest that it allows, which is 0 unless the NMS is in the file. */
    float score_threshold, least_score_threshold;
    uint64_t takes_previous_frame; /* Non-zero for CenterTrack. See besra_frame.previous. */
} besra_engine_info;

BESRA_API void besra_engine_get_info(const besra_engine *engine, besra_engine_info *info,
                                     size_t size);

/* ---- Detecting ------------------------------------------------------------------------------- */

#define BESRA_MODELS_OWN 4294967295 /* The limit that the model has, or else 300. */

typedef struct {
    uint32_t struct_size;
    float score_threshold;   /* Scores above it are kept. Default -1: the model's. */
    float iou_threshold;     /* Overlaps above it suppress. Default -1: the model's. */
    uint32_t max_detections; /* For each frame; 0 is no limit. Default BESRA_MODELS_OWN. */
    uint32_t agnostic;       /* Non-zero: boxes of different classes suppress each other too. */
    uint32_t skip_nms;       /* Non-zero: give the decoded candidates, unsuppressed. */
    const int32_t *classes;  /* Keep only these class ids. Default NULL: all. */
    size_t class_count;
} besra_detect_options;

BESRA_API void besra_detect_options_init(besra_detect_options *options, size_t size);
/* Applies to every later call. NULL restores the defaults. A change of the thresholds alone costs
 * nothing, and may be made at any time; for any other, nothing may be in flight. */
BESRA_API besra_status besra_engine_set_detect_options(besra_engine *engine,
                                                       const besra_detect_options *options,
                                                       besra_error *error);

typedef int32_t besra_pixel_format;
enum {
    BESRA_PIXELS_RGB,
    BESRA_PIXELS_BGR,
    BESRA_PIXELS_RGBA, /* Alpha is ignored. */
    BESRA_PIXELS_BGRA,
    BESRA_PIXELS_GREY,
    BESRA_PIXELS_NV12 /* A plane of Y, then one of interleaved U and V at half the size. */
};

typedef int32_t besra_yuv;
enum { BESRA_YUV_BT601, BESRA_YUV_BT709, BESRA_YUV_BT601_FULL, BESRA_YUV_BT709_FULL };

/* One picture of 8-bit samples, of any size. Start from {.struct_size = sizeof(besra_frame)}:
 * zero is the default of every optional field. */
typedef struct besra_frame {
    uint32_t struct_size;
    besra_pixel_format format;
    uint32_t width, height;
    const void *data;
    size_t size;   /* Bytes that may be read at data. Too few is an error. */
    size_t stride; /* Bytes from one row to the next. Default 0: no padding. */
    besra_memory memory;
    besra_yuv yuv;        /* For NV12. Default: BT.601, limited range. */
    const void *chroma;   /* For NV12. Default NULL: after the last row of Y, inside size. */
    size_t chroma_size;   /* Bytes that may be read at chroma. */
    size_t chroma_stride; /* Default 0: the stride, rounded up to an even number. */
    /* For device memory: the CUDA stream that is writing the pixels. The engine runs after the
     * work queued there so far. Default NULL: the default stream. */
    void *stream;
    /* EXIF's orientation, 1 to 8: how the stored pixels are turned or mirrored to make the upright
     * picture. 5 to 8 swap its sides. The fields above describe the stored pixels; the region and
     * all results are in the upright picture's. Default 0: as 1, upright already. */
    uint32_t orientation;
    /* The part that the network sees. It may pass the picture's edge, where the model's pad_value
     * fills it. Results are still in the whole picture's pixels. Default all 0: the picture. */
    int32_t region_x, region_y;
    uint32_t region_width, region_height;
    /* For this frame alone, up to 1. Default 0: the engine's detect options. FLT_MIN stands for a
     * threshold of 0. */
    float score_threshold, iou_threshold;
    /* A tracker's threshold, where score_threshold was lowered to give it weak boxes too. In tiles,
     * those then leave the boxes above it as they are. Default 0: none. */
    float firm_score;
    /* For an engine that takes_previous_frame; others ignore it. Only its pixels and orientation
     * are used, and its upright size is this frame's. Default NULL: this frame again. */
    const struct besra_frame *previous;
} besra_frame;

/* This struct never changes. */
typedef struct {
    float x1, y1, x2, y2; /* In the upright picture's pixels, clipped to it and to the region. */
    float score;
    int32_t class_id;
    int32_t index; /* Which of the network's candidate boxes it is. */
} besra_detection;

/* Receives the results of one batch. Reuse it: it grows as needed, then allocates no more. */
typedef struct besra_results besra_results;
BESRA_API besra_status besra_results_create(besra_results **out, besra_error *error);
BESRA_API void besra_results_destroy(besra_results *results); /* NULL is allowed. */
BESRA_API size_t besra_results_frame_count(const besra_results *results);
/* A frame's detections by falling score, valid until results is next filled. */
BESRA_API const besra_detection *besra_results_detections(const besra_results *results,
                                                          size_t frame, size_t *count);
/* Non-zero if max_detections left out a box that would have been kept. */
BESRA_API int besra_results_truncated(const besra_results *results, size_t frame);
/* After BESRA_ERR_NUMERIC, which frames it concerns; the others hold their detections. */
BESRA_API besra_status besra_results_status(const besra_results *results, size_t frame);
/* The device's time from pixels in its memory to final boxes, in milliseconds. */
BESRA_API double besra_results_milliseconds(const besra_results *results);
/* Makes `to` hold one frame of `from` as its frame 0, with its fields and status, and the batch's
 * milliseconds. The two must differ. */
BESRA_API besra_status besra_results_copy_frame(const besra_results *from, size_t frame,
                                                besra_results *to, besra_error *error);

/* What a task gives beside the detections. */
typedef int32_t besra_field;
enum {
    /* BESRA_F32 [detections, keypoint_count, 3]: x and y in the upright picture's pixels, not
     * clipped, and a score, which is 1 where the model has none. */
    BESRA_FIELD_KEYPOINTS,
    /* BESRA_F32 [detections, 5]: the centre's x and y, the width, the height, and the angle in
     * radians, clockwise on screen. The detection's box encloses it. */
    BESRA_FIELD_ORIENTED_BOXES,
    /* BESRA_F32 [detections, 7]: height, width and length; x, y and z of the bottom face's centre,
     * in the camera's coordinates; and the yaw in radians. These are KITTI's. */
    BESRA_FIELD_BOXES_3D,
    /* BESRA_F32 [detections, 8, 2]: that box's corners in the picture. The first four go round the
     * bottom face, the first two at the front, and the last four lie above them in turn. */
    BESRA_FIELD_CORNERS_3D,
    /* BESRA_F32 [detections, 6], of CenterTrack: x and y of the object's peak; those of its place
     * in the previous frame; and its box's width and height before clipping. */
    BESRA_FIELD_MOTIONS,
    BESRA_FIELD_TRACK_IDS, /* BESRA_I64 [detections], from a tracker. */
    /* BESRA_I64 [detections, 5]: each mask's x, y, width and height, and the offset of its bits in
     * the next field. besra_results_mask reads both. */
    BESRA_FIELD_MASK_WINDOWS,
    BESRA_FIELD_MASK_BITS,    /* BESRA_U8 [bytes], of the frame. */
    BESRA_FIELD_CLASS_SCORES, /* BESRA_F32 [class_count], of the frame: probabilities. */
    /* Maps of the frame, as [height, width] in the upright picture's pixels. They cover the part of
     * the region that is inside the picture, and to_source gives its offset. */
    BESRA_FIELD_CLASS_MAP, /* BESRA_U8 class ids. */
    BESRA_FIELD_DEPTH,     /* BESRA_F32, in the model's own units, which are often inverse depth. */
    BESRA_FIELD_ALPHA      /* BESRA_U8, where 255 is foreground. */
};

/* One field of one frame: a dense, row-major array, valid until results is next filled. */
typedef struct {
    const void *data;
    size_t size; /* In bytes. */
    besra_type type;
    besra_memory memory;
    /* Non-zero: the first axis has a row for each detection, in their order. Zero: the field
     * belongs to the frame as a whole. */
    uint32_t per_detection;
    uint32_t rank;
    int64_t dims[BESRA_MAX_RANK];
    /* From the field's own x and y to the upright picture's pixels: {a, b, c, d, e, f} gives
     * (a x + b y + c, d x + e y + f). For keypoints it is the identity. */
    float to_source[6];
} besra_field_view;

/* Non-zero if the frame has that field, even with no rows. Otherwise the view is zeroed. */
BESRA_API int besra_results_field(const besra_results *results, size_t frame, besra_field field,
                                  besra_field_view *view, size_t size);

/* An instance's mask, which is empty outside a window of the upright picture. The window's pixel
 * (column, row) is set if bits[row * stride + column / 8] >> column % 8 & 1. The stride is the
 * width in bits, rounded up to 4 bytes, and the spare bits are clear. This struct never changes. */
typedef struct {
    const uint8_t *bits;
    size_t stride;
    uint32_t x, y, width, height;
} besra_mask;

/* Non-zero if that detection has a mask. It is valid until results is next filled. */
BESRA_API int besra_results_mask(const besra_results *results, size_t frame, size_t detection,
                                 besra_mask *mask);

/* What the second model found in a detection's box, in the whole picture's pixels: *second_frame is
 * a frame of the results that are returned, which belong to these. NULL if it did not look. */
BESRA_API const besra_results *besra_results_second(const besra_results *results, size_t frame,
                                                    size_t detection, size_t *second_frame);
/* NULL if the engine had none. */
BESRA_API const besra_model *besra_results_second_model(const besra_results *results);

/* The size of the network's input for this frame. If the engine follows_frames, frames of equal
 * size run together, and a GPU is fastest with a whole batch or a power of two of them. */
BESRA_API besra_status besra_engine_input_size(const besra_engine *engine, const besra_frame *frame,
                                               uint32_t *width, uint32_t *height,
                                               besra_error *error);
/* Detects in 1 to `batch` frames, and blocks until done. Nothing may be in flight. */
BESRA_API besra_status besra_engine_detect(besra_engine *engine, const besra_frame *frames,
                                           size_t count, besra_results *results,
                                           besra_error *error);
/* Starts a batch. Its pixels, and a frame's stream, must stay as they are until it has been waited
 * for. A GPU overlaps up to `in_flight` batches. The whole work is done inside this call for a
 * model that detects_on_host, and on the CPU unless batches run side_by_side. With tiles, a second
 * model or MTCNN, a thread of the engine drives the GPU, and its failures come from
 * besra_engine_wait. If the frames need several input sizes, this call waits for all but the last.
 */
BESRA_API besra_status besra_engine_submit(besra_engine *engine, const besra_frame *frames,
                                           size_t count, besra_error *error);
/* Non-zero if the oldest submitted batch is done or has failed, so that waiting would not block. */
BESRA_API int besra_engine_poll(besra_engine *engine);
/* Blocks until the oldest submitted batch is done, and gives its detections. */
BESRA_API besra_status besra_engine_wait(besra_engine *engine, besra_results *results,
                                         besra_error *error);

/* ---- Raw tensors ----------------------------------------------------------------------------- */

/* Conversions in host memory, since C has no portable FP16 type. Rounding is to nearest. */
BESRA_API void besra_f16_to_f32(const void *from, float *to, size_t count);
BESRA_API void besra_f32_to_f16(const float *from, void *to, size_t count);

typedef struct {
    const char *name; /* Lives as long as the engine. */
    besra_type type;
    uint32_t rank;
    int64_t dims[BESRA_MAX_RANK]; /* In the model's own order: NCHW for Darknet. */
    size_t size;                  /* In bytes. */
    /* An output whose shape depends on data. Pass it to besra_engine_run without data, and ask for
     * its info afterwards: `data` then has it on the host, until the engine next runs. */
    uint32_t is_variable;
    const void *data;
} besra_tensor_info;

BESRA_API besra_status besra_engine_get_input(const besra_engine *engine, size_t index,
                                              besra_tensor_info *info, size_t size,
                                              besra_error *error);
BESRA_API besra_status besra_engine_get_output(const besra_engine *engine, size_t index,
                                               besra_tensor_info *info, size_t size,
                                               besra_error *error);

/* A dense, row-major tensor with the type and shape that besra_tensor_info gives. */
typedef struct {
    uint32_t struct_size;
    besra_memory memory;
    void *data;
    size_t size;  /* Must equal besra_tensor_info.size. */
    void *stream; /* As in besra_frame. */
} besra_tensor;

/* The network alone: no preprocessing, decode or NMS. Blocks. Nothing may be in flight. After
 * BESRA_ERR_NUMERIC the outputs hold what the network produced. On a GPU, a model with host nodes
 * takes its outputs in host memory only. */
BESRA_API besra_status besra_engine_run(besra_engine *engine, const besra_tensor *inputs,
                                        size_t input_count, const besra_tensor *outputs,
                                        size_t output_count, besra_error *error);

/* ---- Calibrating for INT8 -------------------------------------------------------------------- */

/* It is called many times for some indices. The frame, which arrives with its struct_size set, must
 * stay valid until the next call. A failure ends the calibration. */
typedef besra_status besra_frame_reader(void *context, size_t index, besra_frame *frame,
                                        besra_error *error);
typedef void besra_progress_callback(void *context, const char *stage, size_t done, size_t total);
typedef besra_status besra_text_sink(void *context, const char *text, besra_error *error);

typedef struct {
    uint32_t struct_size;
    uint32_t width, height, threads; /* As for an engine. */
    /* Layers are kept out of INT8, the most harmful first, until the detections agree this well
     * with FP32's: the sum of the lesser score times the IoU over pairs of boxes, divided by the
     * sum of the greater score over pairs and lone boxes. 0 keeps none out. Default 0.88. */
    double least_agreement;
    /* Typical pictures, at least 4. Every fourth, up to 64, is held out to measure the agreement.
     */
    size_t frame_count;
    besra_frame_reader *read_frame;
    besra_progress_callback *show_progress; /* May be NULL. */
    void *context;
    besra_text_sink *store_text; /* Not NULL: it gets the file's text, and no file is written. */
} besra_calibrate_options;

typedef struct {
    double agreement;
    double int8_share;                      /* Of the convolutions' multiplies. */
    uint32_t layer_count, int8_layer_count; /* Those that can be INT8, and those that are. */
    uint32_t held_out_count, object_count;  /* The objects are those that FP32 finds in them. */
    size_t frame_count;
} besra_calibration_info;

BESRA_API void besra_calibrate_options_init(besra_calibrate_options *options, size_t size);
/* Writes the file for besra_engine_options.calibration_path, which serves any device, size and
 * batch. If the agreement cannot be had with a tenth of the multiplies in INT8, it writes nothing
 * and fails with BESRA_ERR_NUMERIC. info may be NULL. */
BESRA_API besra_status besra_calibrate(const besra_model *model, const char *device,
                                       const besra_calibrate_options *options, const char *path,
                                       besra_calibration_info *info, size_t info_size,
                                       besra_error *error);

/* ---- Looking inside -------------------------------------------------------------------------- */

/* One step of the compiled network. Its strings live as long as the engine. */
typedef struct {
    const char *name;   /* Of the tensor that it writes. */
    const char *op;     /* With what was fused into it: "conv 3x3/2 mish +residual". */
    const char *kernel; /* "mma_128x128x64" */
    uint64_t flops;
    uint64_t bytes; /* Inputs, weights and output, each counted once. */
    int64_t dims[BESRA_MAX_RANK];
    uint32_t rank;
    besra_type type;
    /* The longer of its FLOPs and its bytes at what the GPU can sustain, estimated from its clocks.
     * 0 on the CPU. */
    double floor_ms;
} besra_layer_info;

BESRA_API besra_status besra_engine_get_layer(const besra_engine *engine, size_t index,
                                              besra_layer_info *info, size_t size,
                                              besra_error *error);
/* Times each step of detecting, in milliseconds: preprocessing first, then the layers, then
 * decode and NMS together, so time_count must be layer_count + 2. On a GPU it runs the steps many
 * times over, which takes up to a second. */
BESRA_API besra_status besra_engine_profile(besra_engine *engine, const besra_frame *frames,
                                            size_t count, double *times, size_t time_count,
                                            besra_error *error);

#ifdef __cplusplus
}
#endif
#endif
