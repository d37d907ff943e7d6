/* From files, folders, videos, streams or pushed frames to results, in order. Reading, decoding and
 * detecting overlap, in batches, on one device or several, in bounded memory. */
#ifndef BESRA_KIT_PIPELINE_H
#define BESRA_KIT_PIPELINE_H

#include <besra/kit/picture.h>
#include <besra/kit/video.h>
#include <besra/track.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Sources --------------------------------------------------------------------------------- */

/* What is to be read, in order. One thread at a time may use it. */
typedef struct besra_sources besra_sources;

typedef int32_t besra_source_kind;
enum {
    BESRA_SOURCE_PICTURE,
    BESRA_SOURCE_VIDEO,
    BESRA_SOURCE_ADDRESS, /* It may turn out to be a picture, a video or a live stream. */
    BESRA_SOURCE_CAMERA,
    BESRA_SOURCE_PIPE,  /* "-" or a named pipe: a picture, a video or a list of paths. */
    BESRA_SOURCE_FAILED /* It could not be listed. A pipeline gives it as an item that failed. */
};

/* Non-zero leaves the file out. */
typedef int besra_file_filter(void *context, const char *path);

typedef struct {
    uint32_t struct_size;
    /* Asked about each picture or video that is found in a folder, to keep a job's earlier outputs
     * from becoming its inputs. Default NULL. */
    besra_file_filter *leave_out;
    void *context;
    const besra_observer *observer; /* It is copied. Default NULL. */
} besra_sources_options;

BESRA_API void besra_sources_options_init(besra_sources_options *options, size_t size);
/* An empty list. options may be NULL. */
BESRA_API besra_status besra_sources_create(const besra_sources_options *options,
                                            besra_sources **out, besra_error *error);
BESRA_API void besra_sources_destroy(besra_sources *sources); /* NULL is allowed. */

/* Each path is a file, a folder, a list file, an address, a camera, a named pipe, or "-" for
 * standard input. A bad path does not fail the call: it becomes a BESRA_SOURCE_FAILED. */
BESRA_API besra_status besra_sources_add(besra_sources *sources, const char *const *paths,
                                         size_t count, besra_error *error);
/* Exactly one source, which is not looked at until it is decoded. */
BESRA_API besra_status besra_sources_add_picture(besra_sources *sources, const char *path,
                                                 besra_error *error);

/* Its strings last until the list is next added to. */
typedef struct {
    size_t count;
    size_t pictures, videos, addresses, cameras, pipes, failed; /* These add up to count. */
    size_t passed_over;            /* Files in folders that are neither pictures nor videos. */
    size_t hidden;                 /* Files and folders in folders whose names begin with a dot. */
    size_t left_out;               /* By besra_sources_options.leave_out. */
    const char *const *list_files; /* The list files that were read. */
    size_t list_file_count;
} besra_sources_info;

BESRA_API void besra_sources_get_info(const besra_sources *sources, besra_sources_info *info,
                                      size_t size);

/* Its strings last until the next call on the list. */
typedef struct {
    const char *path;    /* An address is as it was given, with any secrets: do not show it. */
    const char *name;    /* As in besra_item. Empty for an address or a failure. */
    const char *failure; /* For BESRA_SOURCE_FAILED, the cause; otherwise NULL. */
    besra_source_kind kind;
} besra_source;

/* Paths are stored as differences, so ask in rising order: a step back starts from the first. */
BESRA_API besra_status besra_sources_get(besra_sources *sources, size_t index, besra_source *source,
                                         size_t size, besra_error *error);

/* Whether a name ends as a picture's does, for files whose content cannot be looked at yet. */
BESRA_API int besra_is_picture_name(const char *name);

/* ---- Choosing classes ------------------------------------------------------------------------ */

/* The ids for besra_detect_options.classes, rising. Each word is an id, or a name in any case,
 * which several classes may share. A number that is one class's id and another's name is refused,
 * and "id:7" is always an id. The names come from model or else from names; both may be NULL. `ids`
 * has space for class_count. */
BESRA_API besra_status besra_classes_find(const besra_model *model, const besra_names *names,
                                          uint32_t class_count, const char *const *words,
                                          size_t word_count, int32_t *ids, size_t *id_count,
                                          besra_error *error);

/* ---- Pipelines ------------------------------------------------------------------------------- */

/* One thread at a time takes its items, and any number may push. */
typedef struct besra_pipeline besra_pipeline;

typedef int32_t besra_jpeg_decoder;
enum {
    /* On a GPU, nvJPEG shares a large job, if it is installed. With a pushed_batch and a GPU that
     * has JPEG engines, it takes the pictures that come while every decoder thread has one. */
    BESRA_JPEG_DECODER_AUTO,
    BESRA_JPEG_DECODER_CPU,
    BESRA_JPEG_DECODER_NVJPEG
};

typedef int32_t besra_video_decoder;
enum {
    BESRA_VIDEO_DECODER_AUTO, /* NVDEC for live sources. The CPU finds more damage in files. */
    BESRA_VIDEO_DECODER_CPU,
    BESRA_VIDEO_DECODER_NVDEC /* Where it cannot be used, the CPU is, with a notice. */
};

/* Nothing that it points to is needed after the pipeline is opened, but for the observer's context
 * and cancel. */
typedef struct {
    uint32_t struct_size;
    uint32_t needs_pixels; /* Non-zero: items come with their RGB pixels. */
    /* As for besra_engine_create, or a list such as "cuda:0,cuda:1". Default NULL: "auto". */
    const char *devices;
    /* besra_pipeline_choose_engine completes them. Default NULL. */
    const besra_engine_options *engine;
    const besra_detect_options *detect; /* Default NULL: the engines' own. */
    const besra_observer *observer;     /* Its progress counts sources. Default NULL. */
    uint32_t decoder_threads;           /* Default 0: one for each core, up to 32. */
    besra_jpeg_decoder jpeg_decoder;
    uint64_t max_frames;      /* Of each video or stream. Default 0: all. */
    double reconnect_seconds; /* How long to wait for a lost live source. Default -1: for ever. */
    size_t first_source;      /* Those before it are skipped, to resume a job. Default 0. */
    const besra_picture_options *picture; /* Default NULL. */
    const besra_video_options *video;     /* Its observer is not used. Default NULL. */
    /* Without sources: the batch to take on a GPU, as far as the model and the memory allow, unless
     * the engine's options set one. The engine then shrinks_batches. Default 0: the model's own. */
    uint64_t pushed_batch;
    /* Not NULL: each video gets a tracker, whose score_threshold is the engines'. Results are then
     * as besra_tracker_update_results leaves them. Pictures are not tracked. Default NULL. */
    const besra_tracker_options *tracking;
    uint32_t follows_camera; /* Non-zero: the trackers estimate the camera's motion. */
    uint32_t every;          /* Only frames 0, N, 2 N... of a video are given. Default 0: all. */
    /* As in besra_frame, for all but the frames that are pushed. If a video changes its size, the
     * region is scaled with it. */
    int32_t region_x, region_y;
    uint32_t region_width, region_height;
    uint32_t needs_sound; /* Non-zero: a video's items come with its sound. */
    besra_video_decoder video_decoder;
    /* Non-zero: besra_pipeline_get_pixels will not be called. BESRA_VIDEO_DECODER_NVDEC then
     * decodes several video files at once, and their results wait for their turn. */
    uint64_t asks_for_no_pixels;
} besra_pipeline_options;

BESRA_API void besra_pipeline_options_init(besra_pipeline_options *options, size_t size);
/* Sets in_flight, side_by_side, and the batch if it is 0, to suit the sources and the devices.
 * Either of those may be NULL. A batch that stays 0 is the model's own. */
BESRA_API void besra_pipeline_choose_engine(const besra_model *model, const besra_sources *sources,
                                            const char *devices, besra_engine_options *options);
/* Creates an engine on each device. The model and the sources must outlive the pipeline, and no
 * source may be added meanwhile. With NULL for the sources, it takes what is pushed. Nothing is
 * read until the first item is asked for. options may be NULL. */
BESRA_API besra_status besra_pipeline_open(const besra_model *model, const besra_sources *sources,
                                           const besra_pipeline_options *options,
                                           besra_pipeline **out, besra_error *error);
/* The same on the caller's engines, which are the pipeline's alone until it is closed. They have
 * one model and one batch. The options `devices` and `engine` are not used, and `detect` stays set
 * on them afterwards. */
BESRA_API besra_status besra_pipeline_open_on_engines(besra_engine *const *engines, size_t count,
                                                      const besra_sources *sources,
                                                      const besra_pipeline_options *options,
                                                      besra_pipeline **out, besra_error *error);
/* Drops what is unfinished, and waits for the batches that are running. NULL is allowed. */
BESRA_API void besra_pipeline_close(besra_pipeline *pipeline);

/* A picture, a frame of a video, a failure, or the end of a video. Fields are only appended. */
typedef struct {
    const char *source; /* The path, or the address without its secrets. */
    /* A relative path for its outputs: the file's name, after the folders between it and the one
     * that was given. Empty for a source that could not be listed. */
    const char *name;
    const char *failure;          /* A whole message that begins with the source; otherwise NULL. */
    const besra_results *results; /* Of one frame. NULL for a failure, and for a video's end. */
    /* With needs_pixels: RGB, without padding, which the caller may draw on. A frame that failed
     * with BESRA_ERR_NUMERIC has them too. */
    uint8_t *pixels;
    uint64_t tag;     /* What it was pushed with. Otherwise a number that tells sources apart. */
    uint64_t frame;   /* Counts a video's frames from 0, with the dropped ones. */
    uint64_t dropped; /* When live: how many frames of its source have been dropped so far. */
    double time;      /* Seconds from the video's first frame. */
    double received;  /* When live: the Unix time at which it arrived. */
    double rate, duration; /* Of its video: items a second, and seconds or 0 if unknown. */
    uint32_t width, height;
    uint32_t is_video, is_live;
    uint32_t is_first;   /* Of its source. */
    uint32_t is_last;    /* Of its source: a picture, or a video's end, which has no frame. */
    besra_status status; /* Of the failure; otherwise BESRA_OK. */
    uint32_t reserved;
    /* When tracking: its video's tracker, as it stands after this frame, for
     * besra_tracker_get_info. At the video's end it has finished, and holds the last events and the
     * totals. Otherwise NULL.
     */
    const besra_tracker *tracker;
    /* With needs_sound: what has come since its video's last item. NULL if it has no sound. */
    const besra_sound *sound;
} besra_item;

#define BESRA_WAIT_FOR_EVER (-1)

/* Gives the next item, which is valid until the next call. *item is NULL after the last, or if none
 * came within the timeout; besra_pipeline_has_ended tells which. A bad source is an item, and the
 * rest go on. The call fails only if the whole job does: it was cancelled, or a device failed. */
BESRA_API besra_status besra_pipeline_next(besra_pipeline *pipeline, int32_t timeout_ms,
                                           const besra_item **item, besra_error *error);
/* The `pixels` of the latest item, made now. Where few items need them, this costs less than
 * needs_pixels. *pixels is NULL for an item without results, and for a frame that was pushed. */
BESRA_API besra_status besra_pipeline_get_pixels(besra_pipeline *pipeline, uint8_t **pixels,
                                                 besra_error *error);
/* After a job was cancelled, as one with a live source must be: the end of a video that was still
 * being tracked, with its totals. It is valid until the next call, and NULL after the last. */
BESRA_API const besra_item *besra_pipeline_end_tracking(besra_pipeline *pipeline);
/* Non-zero once besra_pipeline_next has found the end, or has failed. */
BESRA_API int besra_pipeline_has_ended(const besra_pipeline *pipeline);

/* Each push gives one item, with `source` as its source; NULL is "frame". The pixels or bytes are
 * not copied, and must stay unchanged until that item is given or the pipeline is closed. A push
 * blocks only while besra_pipeline_info.capacity items are still to be taken. */
BESRA_API besra_status besra_pipeline_push_frame(besra_pipeline *pipeline, const char *source,
                                                 const besra_frame *frame, uint64_t tag,
                                                 besra_error *error);
/* The bytes of a picture file; or with NULL for data, the picture file whose path is `source`. */
BESRA_API besra_status besra_pipeline_push_picture(besra_pipeline *pipeline, const char *source,
                                                   const void *data, size_t size, uint64_t tag,
                                                   besra_error *error);
/* The same, with thresholds for this picture alone, as in besra_frame. */
BESRA_API besra_status besra_pipeline_push_picture_with_thresholds(
    besra_pipeline *pipeline, const char *source, const void *data, size_t size,
    float score_threshold, float iou_threshold, uint64_t tag, besra_error *error);
/* No more will be pushed, so the pipeline ends after the items that it holds. */
BESRA_API void besra_pipeline_end_pushing(besra_pipeline *pipeline);

/* The counts are of the items that have been given. */
typedef struct {
    size_t engine_count;
    size_t capacity;
    uint64_t sources_done;   /* With those that were skipped. */
    uint64_t frames;         /* Pictures and frames with results. */
    uint64_t failures;       /* Items with a failure. */
    uint64_t truncated;      /* Frames that max_detections cut short. */
    uint64_t dropped;        /* Frames of live sources that came too fast. */
    uint64_t decoded_on_gpu; /* By nvJPEG or NVDEC. */
    double seconds;          /* Since the work began. */
    /* Over all threads. The last is the caller's, between taking an item and the next call. */
    double reading_seconds, decoding_seconds, detecting_seconds, consuming_seconds;
    uint32_t live_sources; /* That have been opened. */
    uint32_t uses_nvjpeg;
} besra_pipeline_info;

/* For the thread that takes the items. */
BESRA_API void besra_pipeline_get_info(const besra_pipeline *pipeline, besra_pipeline_info *info,
                                       size_t size);
/* For besra_engine_get_info. NULL past the last. */
BESRA_API const besra_engine *besra_pipeline_engine(const besra_pipeline *pipeline, size_t index);

#ifdef __cplusplus
}
#endif
#endif
