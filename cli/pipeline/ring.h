/* What the pipeline's stages share: a ring of slots, which each stage passes through in order.
 *
 *     retired <= finished <= submitted <= offered <= taken <= added <= retired + size
 *     (writer)   (engine)    (engine)     (nvJPEG)   (decoders) (feeders)
 *
 * Of n workers, one for each device, slot i belongs to number i % n. Each counts `submitted` and
 * `offered` over its own slots, in steps of n, so those two may be up to n - 1 past `taken`.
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
    enum { SLOT_WAITING, SLOT_FOR_GPU, SLOT_READY, SLOT_DETECTED } state;
    media_gpu_picture on_gpu;
    size_t held_bytes;
    /* These are kept from one use to the next. */
    cli_text source, name, detections;
    cli_room pinned, device;

    size_t host_size; /* Of its last picture on the host. */
} cli_slot;

typedef enum { STAGE_READ, STAGE_DECODE, STAGE_DETECT, STAGE_WRITE, STAGE_COUNT } cli_stage;

typedef struct cli_ring cli_ring;

/* A device, and how far it has come. */
typedef struct {
    cli_ring *ring;
    const cli_detector *detector;
    media_gpu_jpeg *gpu_jpeg;
    cli_rooms device;
    pthread_cond_t for_gpu, for_engine;
    size_t submitted, offered, lanes_taken;
    bool is_done;
} cli_worker;

struct cli_ring {
    const cli_options *options;
    const cli_inputs *inputs;
    const cli_detector *detector; /* The first; the others are like it. */
    const cli_consumer *consumer;
    size_t decoders;
    cli_rooms pinned;
    cli_worker *workers;
    size_t worker_count;

    pthread_mutex_t lock;
    pthread_cond_t for_feeders, for_decoders, for_writer;
    cli_slot *slots;
    size_t size; /* A multiple of worker_count, so that a slot's device memory stays of use. */
    size_t retired, finished, taken, added, held_bytes, workers_done;
    bool has_all_inputs;

    atomic_size_t dropped, decoded_on_gpu, streams;
    atomic_uint_fast64_t nanoseconds[STAGE_COUNT];
};

static inline cli_slot *cli_slot_at(const cli_ring *ring, size_t index) {
    return &ring->slots[index % ring->size];
}

static inline cli_worker *cli_worker_of(const cli_ring *ring, const cli_slot *slot) {
    return &ring->workers[(size_t)(slot - ring->slots) % ring->worker_count];
}

static inline bool cli_has_pixels(const cli_slot *slot) {
    return cli_item_has_results(&slot->work.item);
}

/* Whether no slot from this one on is being decoded, or soon will be. */
static inline bool cli_ring_runs_dry_at(const cli_ring *ring, size_t index) {
    return index >= ring->added || (index >= ring->taken && ring->held_bytes > CLI_PIXEL_BUDGET);
}

/* Adds the time since `start` to a stage's, and returns the present. */
double cli_ring_spend(cli_ring *ring, cli_stage stage, double start);
/* Waits for a free slot. If the job stops first, it frees the work and returns false. */
bool cli_ring_add(cli_ring *ring, cli_work work);
/* Waits until a source has fewer than `most` slots. */
void cli_ring_wait_for_share(cli_ring *ring, const size_t *share, size_t most);
void cli_ring_wake_workers(cli_ring *ring);
void cli_work_free(cli_work *work);
void cli_slot_fail(cli_slot *slot, const char *cause);

/* The stages. */
void *cli_feed(void *ring);
void *cli_decode(void *ring);
void *cli_decode_on_gpu(void *worker);
void *cli_detect_batches(void *worker);

#endif
