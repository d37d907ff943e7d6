/* What the pipeline's stages share: a ring of slots, which each stage passes through in order.
 *
 *     retired <= finished <= submitted <= offered <= taken <= added <= retired + size
 *     (caller)   (engine)    (engine)     (nvJPEG)   (decoders) (feeders)
 *
 * Of n workers, one for each device, slot i belongs to number i % n. Each counts `submitted` and
 * `offered` over its own slots, in steps of n, so those two may be up to n - 1 past `taken`.
 *
 * One lock guards the counters and each slot's state. The rest of a slot belongs to its stage. */
#ifndef KIT_PIPELINE_RING_H
#define KIT_PIPELINE_RING_H

#include <besra/kit/pipeline.h>
#include <stdatomic.h>

#include "base/observer.h"
#include "media/gpu_jpeg.h"
#include "media/picture.h"
#include "media/video/video.h"
#include "pipeline/pool.h"

enum { PIPELINE_MAX_IN_FLIGHT = 64 }; /* As an engine's. */
enum { PIPELINE_MAX_TURNS = 64 };
/* Decoders pause while the pictures in the ring take more than this. */
#define PIPELINE_PIXEL_BUDGET ((size_t)1 << 30)
/* Files that are read before their turn pause while the backlog takes more than this. */
#define PIPELINE_BACKLOG_BUDGET ((size_t)1 << 28)

/* What a feeder hands over: a failure, a video's end, or one of the inputs below. With none of
 * those, it is the picture file at item.source. The ring takes what it owns. */
typedef struct {
    besra_item item; /* Its failure is owned. */
    besra_bytes encoded;
    uint8_t *owned_bytes; /* Those of `encoded`, unless they were pushed. */
    media_video_frame video_frame;
    media_video_frame previous_frame; /* Of its video, if the engines take that. */
    media_samples samples;
    besra_frame frame; /* What the engine gets: pushed, or set by the decoding stage. */
    float score_threshold, iou_threshold, firm_score; /* For the frame that is decoded. */
    uint32_t first_width, first_height;               /* Of a video's first frame; otherwise 0. */
    size_t *share; /* If not NULL, counts its source's slots, under the ring's lock. */
} pipeline_work;

typedef struct {
    pipeline_work work;
    enum { SLOT_WAITING, SLOT_FOR_GPU, SLOT_READY, SLOT_SUBMITTED, SLOT_DETECTED } state;
    uint32_t input_width, input_height; /* That the engine gives its frame; 0 until asked. */
    besra_picture picture;
    besra_frame previous; /* The view of work.previous_frame, or of its RGB picture. */
    besra_picture previous_picture;
    media_gpu_picture on_gpu;
    size_t held_bytes;
    bool came_when_busy; /* The ring already had a picture for each decoder thread. */

    /* These are kept from one use to the next, so that a long job allocates nothing here. */
    char *strings; /* The item's source and name. */
    size_t strings_capacity;
    besra_results *results;
    pipeline_block pinned, device;
    size_t last_host_bytes;
} pipeline_slot;

typedef enum { STAGE_READ, STAGE_DECODE, STAGE_DETECT, STAGE_CONSUME, STAGE_COUNT } pipeline_stage;

typedef struct {
    uint64_t tag;
    bool is_confirmed;
} pipeline_turn;

typedef struct pipeline_ring pipeline_ring;

/* A device, and how far it has come. */
typedef struct {
    pipeline_ring *ring;
    besra_engine *engine;
    besra_engine_info info;
    besra_results *results;
    besra_frame *frames; /* Of the batch that is being submitted. */
    media_gpu_jpeg *gpu_jpeg;
    pipeline_pool device_pool;
    pthread_cond_t for_gpu, for_engine;
    pipeline_slot **batches; /* The slots of each batch in flight. */
    /* If not 0, frames of one input size are gathered from among so many slots. Slots past
     * `submitted` may then be submitted too. */
    size_t window;
    size_t submitted, offered, lanes_taken;
    size_t singles_end; /* Slots before it are submitted one at a time. */
    bool is_done;
} pipeline_worker;

struct pipeline_ring {
    besra_pipeline_options options; /* Its pointers serve only while it is opened. */
    besra_observer observer;
    besra_picture_options picture_options;
    besra_video_options video_options;
    const besra_sources *sources; /* NULL if frames are pushed. */
    size_t decoder_count;
    float video_score_threshold;     /* Lower than the engines', for a tracker; otherwise 0. */
    float video_firm_score;          /* The tracker's own threshold, or 0. */
    media_video_extras video_extras; /* But for the label. */
    size_t files_at_once;
    double seconds_per_frame; /* Of the engines together; measured only for nvJPEG. */
    pipeline_pool pinned_pool;
    pipeline_worker *workers;
    size_t worker_count;

    pthread_mutex_t lock;
    pthread_cond_t for_feeders, for_decoders, for_caller, for_turns;
    pipeline_slot *slots;
    size_t size; /* A multiple of worker_count, so that a slot's device memory stays of use. */
    size_t retired, finished, taken, added, held_bytes;
    size_t tickets; /* Feeders queue for slots, so that no source starves. `added` is the next to
                       go. */
    bool has_all_inputs;
    pipeline_turn turns[PIPELINE_MAX_TURNS]; /* By rising tag. */
    size_t turn_count;

    besra_cancel *stop;  /* Ends every stage. */
    besra_status status; /* Why the job was stopped. */
    besra_error error;

    atomic_size_t dropped, decoded_on_gpu, live_sources;
    atomic_size_t backlog_bytes;
    atomic_uint_fast64_t tag_in_turn; /* Of the source whose items the backlog gives next. */
    atomic_bool has_told_of_cpu;
    _Atomic double all_caught_up_at; /* Until this time, no live source drops a frame. */
    atomic_uint_fast64_t nanoseconds[STAGE_COUNT];
};

static inline pipeline_slot *pipeline_slot_at(const pipeline_ring *ring, size_t index) {
    return &ring->slots[index % ring->size];
}

static inline pipeline_worker *pipeline_worker_of(const pipeline_ring *ring,
                                                  const pipeline_slot *slot) {
    return &ring->workers[(size_t)(slot - ring->slots) % ring->worker_count];
}

/* Whether it is neither a failure nor a video's end. */
static inline bool pipeline_has_frame(const pipeline_slot *slot) {
    const besra_item *item = &slot->work.item;
    return item->status == BESRA_OK && !(item->is_last && item->is_video);
}

/* Whether no slot from this one on is being decoded, or soon will be. */
static inline bool pipeline_runs_dry_at(const pipeline_ring *ring, size_t index) {
    return index >= ring->added ||
           (index >= ring->taken && ring->held_bytes > PIPELINE_PIXEL_BUDGET);
}

static inline bool pipeline_is_stopping(const pipeline_ring *ring) {
    return besra_cancel_is_requested(ring->stop) || kit_is_cancelled(&ring->observer);
}

/* Ends the whole job. The first cause is kept. Not with the lock held. */
void pipeline_stop(pipeline_ring *ring, besra_status status, const char *message);
void pipeline_stop_for_memory(pipeline_ring *ring);
/* Why the job was stopped or cancelled, if it was. Not with the lock held. */
besra_status pipeline_status(pipeline_ring *ring, besra_error *error);
/* If it fails, it stops the job. */
bool pipeline_start_thread(pipeline_ring *ring, pthread_t *thread, void *(*run)(void *),
                           void *argument);

/* With the lock held. A wait ends by itself in time to notice a cancellation. */
void pipeline_wait(pipeline_ring *ring, pthread_cond_t *condition);
void pipeline_wait_for(pipeline_ring *ring, pthread_cond_t *condition, double seconds);
void pipeline_wake_workers(pipeline_ring *ring);

/* Adds the time since `start` to a stage's, and returns the present. */
double pipeline_spend(pipeline_ring *ring, pipeline_stage stage, double start);

/* Waits for a free slot. If the job stops first, it frees the work and returns false. */
bool pipeline_add(pipeline_ring *ring, pipeline_work *work);
void pipeline_end_inputs(pipeline_ring *ring);
/* Waits until a source has fewer than `limit` slots. */
void pipeline_wait_for_share(pipeline_ring *ring, const size_t *share, size_t limit);

void pipeline_work_fail(pipeline_ring *ring, pipeline_work *work, besra_status status,
                        const char *cause);
void pipeline_work_free(pipeline_work *work);
void pipeline_slot_empty(pipeline_slot *slot); /* But for what is kept for its next use. */
void pipeline_slot_free(pipeline_slot *slot);

#endif
