/* Chooses the batch, opens an engine and decoders on each device, and lays out the ring. */
#include <stdlib.h>
#include <string.h>

#include "base/cores.h"
#include "base/portable.h"
#include "base/sized.h"
#include "pipeline/jpeg_decoder.h"
#include "pipeline/pipeline.h"
#include "pipeline/share.h"
#include "pipeline/sources.h"
#include "pipeline/video_decoder.h"

enum {
    MANY_PICTURES = 256, /* That repay a batch. */
    MAX_BATCH = 32,
    MAX_BATCH_OF_ONE_SHAPE = 8, /* Where the input has the picture's very shape, few are alike. */
    MAX_BATCH_OF_FILES = 8,     /* Enough for a network to keep up with the decoders. */
    SHAPE_WINDOW = 128,
    MAX_BATCH_PIXELS = MAX_BATCH * 640 * 640,
    MAX_DECODERS = 32,
    IN_FLIGHT_ON_GPU = 3,
    LEAST_PICTURES_PER_WORKER = 4, /* With fewer, cores would idle for much of the job. */
    WORKERS_PER_SPARE_BATCH = 4 /* Results are taken in order, so a few batches wait in a queue. */
};

static const besra_pipeline_options default_options = {.reconnect_seconds = -1};

void besra_pipeline_options_init(besra_pipeline_options *options, size_t size) {
    besra_sized_init(options, size, &default_options, sizeof default_options);
}

/* Lays the caller's struct, which may be NULL, over the defaults, and keeps their struct_size. */
static besra_status read_options(void *ours, size_t size, const void *theirs, const char *name,
                                 besra_error *error) {
    if (theirs) BESRA_TRY(besra_sized_read(ours, size, theirs, name, error));
    *(uint32_t *)ours = (uint32_t)size;
    return BESRA_OK;
}

static size_t divide_up(size_t dividend, size_t divisor) {
    return (dividend + divisor - 1) / divisor;
}

static size_t count_devices(const char *devices) {
    size_t count = 1;
    for (const char *at = devices; at && *at; at++) count += *at == ',';
    return count;
}

static bool is_gpu(const char *device) {
    return (!device || strncmp(device, "cpu", 3) != 0) && besra_cuda_check(NULL) == BESRA_OK;
}

/* -1 for the CPU. */
static int gpu_number(const char *device) {
    if (!is_gpu(device)) return -1;
    const char *colon = strchr(device, ':');
    return colon ? (int)strtol(colon + 1, NULL, 10) : 0;
}

/* ---- Engines --------------------------------------------------------------------------------- */

/* On a GPU. 0 leaves it to the model. */
static uint32_t suitable_batch(const besra_model_info *model, const besra_sources *sources,
                               const char *devices) {
    size_t area = (size_t)model->width * model->height;
    if (!sources || !area) return 0;
    size_t batch = BESRA_MIN(MAX_BATCH_PIXELS / area, MAX_BATCH);
    if (model->short_side) batch = BESRA_MIN(batch, MAX_BATCH_OF_ONE_SHAPE);
    size_t streams = sources->info.addresses + sources->info.cameras;
    if (sources->info.pictures < MANY_PICTURES)
        batch = BESRA_MIN(batch, divide_up(streams, count_devices(devices)));
    return batch > 1 ? (uint32_t)batch : 0;
}

/* Whole pictures keep cores busier than the parts of one layer do. Each needs its own feature maps,
 * so they are limited as a GPU's batch is. */
static void run_side_by_side(const besra_model_info *model, const besra_sources *sources,
                             besra_engine_options *options) {
    size_t threads = options->threads ? options->threads : (size_t)besra_available_cores();
    size_t batch = BESRA_MAX(options->batch, 1);
    size_t area = options->width ? (size_t)options->width * options->height
                                 : (size_t)model->width * model->height;
    size_t most = sources->info.pictures / LEAST_PICTURES_PER_WORKER / batch;
    most = BESRA_MIN(most, MAX_BATCH_PIXELS / BESRA_MAX(area, 1) / batch);
    most = BESRA_MIN(most, MAX_BATCH);
    if (most < 2 || threads < 2) return;
    size_t workers = threads / divide_up(threads, most);
    if (workers < 2) return;
    options->side_by_side = workers;
    options->in_flight = (uint32_t)(workers + divide_up(workers, WORKERS_PER_SPARE_BATCH));
}

void besra_pipeline_choose_engine(const besra_model *model, const besra_sources *sources,
                                  const char *devices, besra_engine_options *options) {
    if (!model || !options) return;
    bool is_one_picture = sources && sources->info.count == 1 && sources->info.pictures == 1;
    bool overlaps = is_gpu(devices) && !is_one_picture;
    options->in_flight = overlaps ? IN_FLIGHT_ON_GPU : 1;
    besra_model_info info;
    besra_model_get_info(model, &info, sizeof info);
    if (overlaps && !options->batch) options->batch = suitable_batch(&info, sources, devices);
    bool has_field = options->struct_size > offsetof(besra_engine_options, side_by_side);
    bool has_only_pictures =
        sources && sources->info.pictures + sources->info.failed == sources->info.count;
    if (has_field && has_only_pictures && !is_gpu(devices) && count_devices(devices) == 1)
        run_side_by_side(&info, sources, options);
}

/* A batch that was chosen here is meant for a GPU, and may be more than the model or the memory
 * allows. */
static besra_status create_engine(const besra_model *model, const char *device, bool may_shrink,
                                  besra_engine_options *options, besra_engine **engine,
                                  besra_error *error) {
    if (may_shrink) {
        const char *gpu = strcmp(device, "auto") == 0 ? "cuda" : device;
        if (besra_engine_create(model, gpu, options, engine, NULL) == BESRA_OK) return BESRA_OK;
        options->batch = 0;
    }
    return besra_engine_create(model, device, options, engine, error);
}

/* ---- The ring -------------------------------------------------------------------------------- */

static besra_status keep_text(besra_pipeline *pipeline, const char **text, besra_error *error) {
    if (!*text) return BESRA_OK;
    *text = besra_region_copy(&pipeline->memory, *text, strlen(*text));
    return *text ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

static besra_status keep_options(besra_pipeline *pipeline, const besra_pipeline_options *options,
                                 besra_error *error) {
    pipeline_ring *ring = &pipeline->ring;
    BESRA_REQUIRE(
        error, options->jpeg_decoder >= 0 && options->jpeg_decoder <= BESRA_JPEG_DECODER_NVJPEG,
        "`jpeg_decoder` is %d; expected a BESRA_JPEG_DECODER_ value", options->jpeg_decoder);
    BESRA_REQUIRE(
        error, options->video_decoder >= 0 && options->video_decoder <= BESRA_VIDEO_DECODER_NVDEC,
        "`video_decoder` is %d; expected a BESRA_VIDEO_DECODER_ value", options->video_decoder);
    ring->options = *options;
    ring->options.every = BESRA_MAX(options->every, 1);
    if (options->observer) ring->observer = *options->observer;
    besra_picture_options *picture = &ring->picture_options;
    besra_picture_options_init(picture, sizeof *picture);
    BESRA_TRY(
        read_options(picture, sizeof *picture, options->picture, "besra_picture_options", error));
    BESRA_TRY(besra_picture_options_check(picture, error));
    besra_video_options *video = &ring->video_options;
    besra_video_options_init(video, sizeof *video);
    BESRA_TRY(read_options(video, sizeof *video, options->video, "besra_video_options", error));
    pipeline->until_stopped.cancel = ring->stop;
    video->observer = &pipeline->until_stopped;
    BESRA_TRY(keep_text(pipeline, &picture->sample_range, error));
    video->sample_range = picture->sample_range;
    return keep_text(pipeline, &video->tls_trust, error);
}

static size_t count_decoders(const besra_pipeline_options *options, const besra_sources *sources) {
    size_t count =
        options->decoder_threads ? options->decoder_threads : (size_t)besra_available_cores();
    if (sources && sources->info.pictures == sources->info.count)
        count = BESRA_MIN(count, BESRA_MAX(sources->info.count, 1));
    return BESRA_MIN(count, MAX_DECODERS);
}

static besra_status prepare_worker(besra_pipeline *pipeline, size_t index, besra_error *error) {
    pipeline_ring *ring = &pipeline->ring;
    pipeline_worker *worker = &ring->workers[index];
    const besra_engine_info *first = &ring->workers->info, *info = &worker->info;
    BESRA_REQUIRE(error, info->batch == first->batch && info->precision == first->precision,
                  "the engines on %s and %s differ; expected one batch and one precision",
                  first->device, info->device);
    if (ring->options.detect || !info->can_detect)
        BESRA_TRY(besra_engine_set_detect_options(worker->engine, ring->options.detect, error));
    worker->ring = ring;
    worker->submitted = index;
    worker->offered = index;
    worker->device_pool.device = info->device;
    worker->device_pool.memory = BESRA_MEMORY_DEVICE;
    const besra_sources *sources = pipeline->ring.sources;
    bool has_only_pictures = sources && sources->info.pictures == sources->info.count;
    if (info->follows_frames && info->batch > 1 && has_only_pictures) worker->window = SHAPE_WINDOW;
    worker->batches =
        BESRA_NEW(&pipeline->memory, pipeline_slot *, (size_t)info->in_flight * info->batch);
    if (!worker->batches) return BESRA_OUT_OF_MEMORY(error);
    worker->frames = BESRA_NEW(&pipeline->memory, besra_frame, info->batch);
    if (!worker->frames) return BESRA_OUT_OF_MEMORY(error);
    if (worker->gpu_jpeg) pipeline->counts.uses_nvjpeg = true;
    return besra_results_create(&worker->results, error);
}

static besra_status lay_out_ring(besra_pipeline *pipeline, besra_error *error) {
    pipeline_ring *ring = &pipeline->ring;
    size_t workers = ring->worker_count;
    for (size_t i = 0; i < workers; i++) BESRA_TRY(prepare_worker(pipeline, i, error));
    const pipeline_worker *first = ring->workers;
    ring->pinned_pool.device = first->info.device;
    /* Besides what is in flight, a batch is being gathered and one is being consumed. */
    size_t batches = BESRA_MIN(first->info.in_flight, PIPELINE_MAX_IN_FLIGHT) + 2;
    size_t per_worker = batches * first->info.batch + 2 * divide_up(ring->decoder_count, workers);
    per_worker += 2 * first->window;
    bool has_nvjpeg_batches = pipeline->counts.uses_nvjpeg && ring->sources;
    if (has_nvjpeg_batches) per_worker += (size_t)(MEDIA_GPU_JPEG_LANES + 1) * MEDIA_GPU_JPEG_BATCH;
    size_t threads = ring->decoder_count + workers * (1 + MEDIA_GPU_JPEG_LANES) + 1;
    ring->slots = BESRA_NEW(&pipeline->memory, pipeline_slot, workers * per_worker);
    pipeline->threads = BESRA_NEW(&pipeline->memory, pthread_t, threads);
    if (!ring->slots || !pipeline->threads) return BESRA_OUT_OF_MEMORY(error);
    ring->size = workers * per_worker;
    if (has_nvjpeg_batches && ring->options.jpeg_decoder == BESRA_JPEG_DECODER_AUTO)
        ring->seconds_per_frame =
            pipeline_engine_pace(first->engine, first->results) / (double)workers;
    return BESRA_OK;
}

static besra_status open_backlog(besra_pipeline *pipeline, besra_error *error) {
    pipeline_ring *ring = &pipeline->ring;
    if (ring->files_at_once == 1) return BESRA_OK;
    size_t count = ring->sources->info.count;
    pipeline->backlog.of_source = BESRA_NEW(&pipeline->memory, pipeline_held_items, count);
    if (!pipeline->backlog.of_source) return BESRA_OUT_OF_MEMORY(error);
    pipeline->backlog.source_count = count;
    ring->tag_in_turn = ring->options.first_source;
    return BESRA_OK;
}

/* The ring deals frames to the devices in turn, so one that stays on a GPU needs there to be one.
 */
static void choose_video_decoder(pipeline_ring *ring, const char *device) {
    pipeline_choose_video_decoder(ring, ring->worker_count == 1 ? gpu_number(device) : -1);
}

/* ---- Opening --------------------------------------------------------------------------------- */

static besra_status create_engines(besra_pipeline *pipeline, const besra_model *model,
                                   pipeline_nvjpeg_start *starts, besra_error *error) {
    pipeline_ring *ring = &pipeline->ring;
    besra_engine_options options;
    besra_engine_options_init(&options, sizeof options);
    BESRA_TRY(read_options(&options, sizeof options, ring->options.engine, "besra_engine_options",
                           error));
    const char *given = ring->options.devices ? ring->options.devices : "auto";
    char *devices = besra_region_copy(&pipeline->memory, given, strlen(given));
    if (!devices) return BESRA_OUT_OF_MEMORY(error);
    uint32_t given_batch = options.batch;
    besra_pipeline_choose_engine(model, ring->sources, devices, &options);
    if (!ring->sources && !options.batch && is_gpu(devices)) {
        options.batch = (uint32_t)BESRA_MIN(ring->options.pushed_batch, MAX_BATCH);
        options.shrinks_batches = true;
    }
    bool has_regions = options.tile_width || options.second_model;
    if (!options.batch && !has_regions && is_gpu(devices) && pipeline_may_read_files_at_once(ring))
        options.batch = (uint32_t)BESRA_MIN(ring->sources->info.videos, MAX_BATCH_OF_FILES);
    pipeline->owns_engines = true;
    for (size_t i = 0; i < ring->worker_count; i++) {
        pipeline_worker *worker = &ring->workers[i];
        const char *device = strsep(&devices, ",");
        BESRA_TRY(kit_check_cancelled(&ring->observer, error));
        pipeline_start_nvjpeg(ring, gpu_number(device), &starts[i]);
        bool may_shrink = i == 0 && options.batch != given_batch;
        BESRA_TRY(create_engine(model, device, may_shrink, &options, &worker->engine, error));
        besra_engine_get_info(worker->engine, &worker->info, sizeof worker->info);
    }
    return BESRA_OK;
}

static void borrow_engines(pipeline_ring *ring, besra_engine *const *engines,
                           pipeline_nvjpeg_start *starts) {
    for (size_t i = 0; i < ring->worker_count; i++) {
        pipeline_worker *worker = &ring->workers[i];
        worker->engine = engines[i];
        besra_engine_get_info(worker->engine, &worker->info, sizeof worker->info);
        pipeline_start_nvjpeg(ring, gpu_number(worker->info.device), &starts[i]);
    }
}

/* The engines come from the model, or else are the caller's. */
typedef struct {
    const besra_model *model;
    besra_engine *const *engines;
    size_t engine_count;
} engine_supply;

static besra_status build(besra_pipeline *pipeline, engine_supply supply,
                          const besra_pipeline_options *options, besra_error *error) {
    pipeline_ring *ring = &pipeline->ring;
    BESRA_TRY(besra_cancel_create(&ring->stop, error));
    BESRA_TRY(keep_options(pipeline, options, error));
    size_t count = supply.model ? count_devices(options->devices) : supply.engine_count;
    ring->workers = BESRA_NEW(&pipeline->memory, pipeline_worker, count);
    pipeline_nvjpeg_start *starts = BESRA_NEW(&pipeline->memory, pipeline_nvjpeg_start, count);
    if (!ring->workers || !starts) return BESRA_OUT_OF_MEMORY(error);
    ring->worker_count = count;
    for (size_t i = 0; i < count; i++)
        ring->workers[i] = (pipeline_worker){.device_pool.lock = PTHREAD_MUTEX_INITIALIZER,
                                             .for_gpu = PTHREAD_COND_INITIALIZER,
                                             .for_engine = PTHREAD_COND_INITIALIZER};
    ring->decoder_count = count_decoders(options, ring->sources);
    besra_status status = BESRA_OK;
    if (supply.model)
        status = create_engines(pipeline, supply.model, starts, error);
    else
        borrow_engines(ring, supply.engines, starts);
    for (size_t i = 0; i < count; i++) pipeline_await_nvjpeg(ring, &starts[i], &ring->workers[i]);
    BESRA_TRY(status);
    for (size_t i = 0; i < count; i++)
        if (options->jpeg_decoder == BESRA_JPEG_DECODER_NVJPEG && !ring->workers[i].gpu_jpeg)
            return BESRA_FAIL(error, BESRA_ERR_DEVICE, "nvJPEG cannot be used, because %s",
                              starts[i].error.message);
    BESRA_TRY(lay_out_ring(pipeline, error));
    choose_video_decoder(ring, ring->workers->info.device);
    BESRA_TRY(open_backlog(pipeline, error));
    return pipeline_tracking_open(&pipeline->tracking, ring, error);
}

static besra_status open_pipeline(engine_supply supply, const besra_sources *sources,
                                  const besra_pipeline_options *given, besra_pipeline **out,
                                  besra_error *error) {
    besra_pipeline_options options = default_options;
    BESRA_TRY(read_options(&options, sizeof options, given, "besra_pipeline_options", error));
    besra_pipeline *pipeline = malloc(sizeof *pipeline);
    if (!pipeline) return BESRA_OUT_OF_MEMORY(error);
    *pipeline = (besra_pipeline){.ring = {.sources = sources,
                                          .pinned_pool.lock = PTHREAD_MUTEX_INITIALIZER,
                                          .lock = PTHREAD_MUTEX_INITIALIZER,
                                          .for_feeders = PTHREAD_COND_INITIALIZER,
                                          .for_decoders = PTHREAD_COND_INITIALIZER,
                                          .for_caller = PTHREAD_COND_INITIALIZER,
                                          .for_turns = PTHREAD_COND_INITIALIZER},
                                 .threads_lock = PTHREAD_MUTEX_INITIALIZER,
                                 .counts.sources_done = options.first_source};
    besra_status status = build(pipeline, supply, &options, error);
    if (status == BESRA_OK)
        *out = pipeline;
    else
        besra_pipeline_close(pipeline);
    return status;
}

besra_status besra_pipeline_open(const besra_model *model, const besra_sources *sources,
                                 const besra_pipeline_options *options, besra_pipeline **out,
                                 besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    BESRA_REQUIRE_POINTER(error, model);
    return open_pipeline((engine_supply){.model = model}, sources, options, out, error);
}

besra_status besra_pipeline_open_on_engines(besra_engine *const *engines, size_t count,
                                            const besra_sources *sources,
                                            const besra_pipeline_options *options,
                                            besra_pipeline **out, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    BESRA_REQUIRE(error, engines && count, "%s: there are no engines", __func__);
    for (size_t i = 0; i < count; i++) {
        BESRA_REQUIRE_POINTER(error, engines[i]);
        for (size_t j = 0; j < i; j++)
            BESRA_REQUIRE(error, engines[i] != engines[j], "%s: engines %zu and %zu are the same",
                          __func__, j, i);
    }
    engine_supply supply = {.engines = engines, .engine_count = count};
    return open_pipeline(supply, sources, options, out, error);
}
