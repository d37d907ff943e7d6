/* What the pipeline's stages share: a ring of slots, which each stage passes through in order.
 *
 *     retired <= finished <= submitted <= offered <= taken <= added <= retired + size
 *     (writer)   (engine)    (engine)     (nvJPEG)   (decoders) (feeders)
 *
 * One lock guards the counters and each slot's state. The rest of a slot belongs to its stage. */
#ifndef CLI_PIPELINE_RING_H
#define CLI_PIPELINE_RING_H

#include <stdatomic.h>

#include "cli/pipeline/pipeline.h"
#include "cli/pipeline/rooms.h"
#include "cli/stop.h"
#include "media/gpu_jpeg.h"
#include "media/video.h"

enum { CLI_MOST_IN_FLIGHT = 3 };
/* Decoders pause while the pictures in the ring take more than this. */
#define CLI_PIXEL_BUDGET ((size_t)1 << 30)

/* What a feeder hands over. The ring takes what it points to. */
typedef struct {
    cli_item item;
    uint8_t *file; /* A picture's bytes; if NULL, it is read from item.report.source. */
    size_t file_size;
    media_video_frame frame;
    size_t *share; /* If not NULL, counts its source's slots, under the ring's lock. */
} cli_work;

typedef struct {
    cli_work work;
    enum { SLOT_WAITING, SLOT_FOR_GPU, SLOT_READY } state;
    media_gpu_picture on_gpu;
    size_t held_bytes;
    /* These are kept from one use to the next. */
    cli_text source, name, detections;
    cli_room pinned, device;

    size_t host_size; /* Of its last picture on the host. */
} cli_slot;

typedef enum { STAGE_READ, STAGE_DECODE, STAGE_DETECT, STAGE_WRITE, STAGE_COUNT } cli_stage;

typedef struct {
    const cli_options *options;
    const cli_inputs *inputs;
    const cli_detector *detector;
    const cli_consumer *consumer;
    media_gpu_jpeg *gpu_jpeg;
    size_t decoders;
    cli_rooms pinned, device;

    pthread_mutex_t lock;
    pthread_cond_t for_feeders, for_decoders, for_gpu, for_engine, for_writer;
    cli_slot *slots;
    size_t size, retired, finished, submitted, offered, taken, added, held_bytes, lanes_taken;
    bool has_all_inputs, is_engine_done;

    atomic_size_t dropped, decoded_on_gpu, streams;
    atomic_uint_fast64_t nanoseconds[STAGE_COUNT];
} cli_ring;

static inline cli_slot *cli_slot_at(const cli_ring *ring, size_t index) {
    return &ring->slots[index % ring->size];
}

static inline bool cli_has_pixels(const cli_slot *slot) {
    return cli_item_has_results(&slot->work.item);
}

/* Whether no slot from this one on is being decoded, or soon will be. */
static inline bool cli_ring_runs_dry_at(const cli_ring *ring, size_t index) {
    return index == ring->added || (index == ring->taken && ring->held_bytes > CLI_PIXEL_BUDGET);
}

/* Adds the time since `start` to a stage's, and returns the present. */
double cli_ring_spend(cli_ring *ring, cli_stage stage, double start);
/* Waits for a free slot. If the job stops first, it frees the work and returns false. */
bool cli_ring_add(cli_ring *ring, cli_work work);
/* Waits until a source has fewer than `most` slots. */
void cli_ring_wait_for_share(cli_ring *ring, const size_t *share, size_t most);
void cli_work_free(cli_work *work);
void cli_slot_fail(cli_slot *slot, const char *cause);

/* The stages, each of which takes the ring. */
void *cli_feed(void *ring);
void *cli_decode(void *ring);
void *cli_decode_on_gpu(void *ring);
int cli_detect_batches(cli_ring *ring);

#endif
