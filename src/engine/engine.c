#include "engine/engine.h"

#include <stdlib.h>

#include "engine/background.h"
#include "engine/frames.h"
#include "engine/slot.h"
#include "engine/tail.h"
#include "engine/verdict.h"

/* A batch in flight. */
typedef struct {
    besra_engine *engine;
    besra_slot *slot;
    besra_frame *frames; /* Checked. */
    int count;
    enum { FLIGHT_FINISHED, FLIGHT_IN_SLOT, FLIGHT_IN_BACKGROUND } place;
    besra_results finished; /* Of the frames that are not in the slot, which come first. */
    besra_status status;    /* Of the background's work. */
    besra_error error;
} flight;

struct besra_engine {
    besra_compiler compiler;
    besra_shapes shapes;
    const besra_network *network; /* The first. */
    besra_selection selection;    /* It owns its classes. */
    uint64_t last_version;
    uint32_t stated_limit;
    besra_composer *composer; /* The outermost, or NULL. */
    /* A composer waits for a GPU between its runs, so it has a thread to do that in. While there
     * is work for it, the slots and the shapes are that thread's. */
    besra_background *background;
    flight *flights; /* A ring. */
    int slot_count, oldest, pending;
};

const besra_detect_options besra_default_detect_options = {
    .score_threshold = -1, .iou_threshold = -1, .max_detections = BESRA_MODELS_OWN};

static besra_status build(besra_engine *engine, const besra_engine_spec *spec, besra_error *error) {
    BESRA_TRY(besra_compiler_open(&engine->compiler, spec, error));
    BESRA_TRY(besra_shapes_open(&engine->shapes, &engine->compiler, &spec->options, error));
    const besra_network *network = engine->shapes.first;
    besra_runner *runner = engine->compiler.runner;
    engine->network = network;
    int capacity = besra_batch_capacity(&network->plan, network->batch);
    engine->flights = calloc((size_t)runner->slot_count, sizeof *engine->flights);
    if (!engine->flights) return BESRA_OUT_OF_MEMORY(error);
    engine->slot_count = runner->slot_count;
    for (int i = 0; i < engine->slot_count; i++) {
        flight *own = &engine->flights[i];
        own->engine = engine;
        own->frames = calloc((size_t)capacity, sizeof *own->frames);
        if (!own->frames) return BESRA_OUT_OF_MEMORY(error);
        BESRA_TRY(besra_slot_create(runner, i, capacity, &own->slot, error));
    }
    if (network->cannot_detect) return besra_slot_reserve(engine->flights->slot, network, error);
    return besra_engine_configure(engine, &besra_default_detect_options, error);
}

besra_status besra_engine_open(const besra_engine_spec *spec, besra_engine **out,
                               besra_error *error) {
    besra_engine *engine = calloc(1, sizeof *engine);
    if (!engine) return BESRA_OUT_OF_MEMORY(error);
    besra_status status = build(engine, spec, error);
    if (status == BESRA_OK)
        *out = engine;
    else
        besra_engine_close(engine);
    return status;
}

void besra_engine_close(besra_engine *engine) {
    if (!engine) return;
    besra_results unwanted = {0};
    while (engine->pending) besra_engine_dequeue(engine, &unwanted, NULL);
    besra_results_release(&unwanted);
    besra_background_stop(engine->background);
    while (engine->composer) {
        besra_composer *outermost = engine->composer;
        engine->composer = outermost->inner;
        outermost->close(outermost);
    }
    for (int i = 0; i < engine->slot_count; i++) {
        besra_results_release(&engine->flights[i].finished);
        besra_slot_destroy(engine->flights[i].slot);
        free(engine->flights[i].frames);
    }
    besra_shapes_release(&engine->shapes);
    besra_compiler_release(&engine->compiler);
    free((void *)engine->selection.options.classes);
    free(engine->flights);
    free(engine);
}

const besra_network *besra_engine_network(const besra_engine *engine) { return engine->network; }

const besra_shapes *besra_engine_shapes(const besra_engine *engine) { return &engine->shapes; }

const besra_detect_options *besra_engine_detect_options(const besra_engine *engine) {
    return &engine->selection.options;
}

uint32_t besra_engine_stated_limit(const besra_engine *engine) { return engine->stated_limit; }

void besra_engine_add_composer(besra_engine *engine, besra_composer *composer) {
    composer->inner = engine->composer;
    composer->engine = engine;
    engine->composer = composer;
}

besra_status besra_engine_require_idle(const besra_engine *engine, besra_error *error) {
    BESRA_REQUIRE(error, engine->pending == 0,
                  "%d batches are in flight; call besra_engine_wait for them first",
                  engine->pending);
    return BESRA_OK;
}

static besra_detect_options with_defaults(const besra_head *head, besra_detect_options options) {
    if (options.score_threshold == -1) options.score_threshold = head->score.value;
    if (options.iou_threshold == -1) options.iou_threshold = head->overlap.threshold;
    return options;
}

static bool differ_only_in_thresholds(const besra_detect_options *a,
                                      const besra_detect_options *b) {
    if (a->max_detections != b->max_detections || !a->agnostic != !b->agnostic ||
        !a->skip_nms != !b->skip_nms || a->class_count != b->class_count)
        return false;
    return !a->class_count || !memcmp(a->classes, b->classes, a->class_count * sizeof *a->classes);
}

/* If it fails the old selection stays, and is bound again for the next batch. */
static besra_status replace_selection(besra_engine *engine, besra_detect_options options,
                                      besra_error *error) {
    BESRA_TRY(besra_engine_require_idle(engine, error));
    int32_t *classes = NULL;
    if (options.class_count) {
        classes = calloc(options.class_count, sizeof *classes);
        if (!classes) return BESRA_OUT_OF_MEMORY(error);
        memcpy(classes, options.classes, options.class_count * sizeof *classes);
    }
    options.classes = classes;
    besra_selection selection = {.options = options, .version = ++engine->last_version};
    /* Where shapes vary, the first network may never run, and one slot shows that it could. */
    int bound_count = engine->compiler.follows_pictures ? 1 : engine->slot_count;
    besra_status status = BESRA_OK;
    for (int i = 0; i < bound_count && status == BESRA_OK; i++)
        status = besra_slot_bind(engine->flights[i].slot, engine->shapes.first, &selection, error);
    if (status != BESRA_OK) {
        free(classes);
        return status;
    }
    free((void *)engine->selection.options.classes);
    engine->selection = selection;
    return BESRA_OK;
}

besra_status besra_engine_configure(besra_engine *engine, const besra_detect_options *options,
                                    besra_error *error) {
    BESRA_TRY(besra_network_require_detection(engine->network, error));
    besra_detect_options wanted = with_defaults(&engine->network->model->head, *options);
    besra_tail_thresholds thresholds = {.score = wanted.score_threshold,
                                        .iou = wanted.iou_threshold};
    BESRA_TRY(besra_tail_check_thresholds(engine->network->model, thresholds, error));
    besra_background_wait(engine->background, 0);
    besra_detect_options *current = &engine->selection.options;
    if (!engine->selection.version || !differ_only_in_thresholds(current, &wanted))
        BESRA_TRY(replace_selection(engine, wanted, error));
    engine->stated_limit =
        options->max_detections == BESRA_MODELS_OWN ? 0 : options->max_detections;
    current->score_threshold = wanted.score_threshold;
    current->iou_threshold = wanted.iou_threshold;
    return BESRA_OK;
}

static flight *next_flight(const besra_engine *engine) {
    return &engine->flights[(engine->oldest + engine->pending) % engine->slot_count];
}

/* Into the next flight. */
static besra_status read_frames(besra_engine *engine, const besra_frame *frames, size_t count,
                                besra_error *error) {
    BESRA_TRY(besra_network_require_detection(engine->network, error));
    BESRA_REQUIRE(error, count >= 1 && count <= (size_t)engine->network->batch,
                  "%zu frames were passed; expected 1 to the engine's batch of %d", count,
                  engine->network->batch);
    next_flight(engine)->count = (int)count;
    for (size_t i = 0; i < count; i++) {
        besra_frame *frame = &next_flight(engine)->frames[i];
        BESRA_TRY(besra_frame_read(frames, i, frame, error));
        if (!engine->network->model->head.takes_previous_frame) frame->previous = NULL;
        if (frame->previous) BESRA_TRY(besra_frame_read_previous(frame, i, frame + count, error));
    }
    return BESRA_OK;
}

/* A run has the first frames that are of one input size. */
static besra_status start_run(besra_engine *engine, besra_slot *slot, const besra_frame *frames,
                              int count, int *taken, besra_error *error) {
    besra_network *network;
    BESRA_TRY(besra_shapes_choose(&engine->shapes, frames, count, &network, taken, error));
    BESRA_TRY(besra_slot_bind(slot, network, &engine->selection, error));
    BESRA_TRY(besra_slot_describe(slot, &engine->selection.options, frames, *taken, NULL, error));
    return besra_slot_submit(slot, error);
}

/* All runs but the last are waited for here. */
static besra_status start_runs(flight *own, besra_error *error) {
    for (int first = 0, taken; first < own->count; first += taken) {
        if (first > 0) BESRA_TRY(besra_slot_wait(own->slot, &own->finished, error));
        BESRA_TRY(start_run(own->engine, own->slot, own->frames + first, own->count - first, &taken,
                            error));
    }
    return BESRA_OK;
}

/* For the calls that block, which use the first slot and the first network. */
static besra_status prepare_first_slot(besra_engine *engine, const besra_frame *frames, int count,
                                       besra_batch *batch, besra_error *error) {
    besra_slot *slot = engine->flights->slot;
    BESRA_TRY(besra_slot_bind(slot, engine->shapes.first, &engine->selection, error));
    return besra_slot_describe(slot, &engine->selection.options, frames, count, batch, error);
}

static besra_status detect_with_tail(besra_engine *engine, const besra_frame *frames, size_t count,
                                     besra_results *results, besra_error *error) {
    size_t most = (size_t)engine->network->batch;
    for (size_t first = 0; first < count; first += most) {
        besra_batch batch;
        BESRA_TRY(prepare_first_slot(engine, frames + first, (int)BESRA_MIN(count - first, most),
                                     &batch, error));
        BESRA_TRY(
            besra_tail_detect(engine->network, &engine->selection.options, batch, results, error));
    }
    return BESRA_OK;
}

/* The runs overlap in all slots. After a failure, those that have started are still waited for. */
besra_status besra_engine_detect_plainly(besra_engine *engine, const besra_frame *frames,
                                         size_t count, besra_results *results, besra_error *error) {
    if (engine->network->model->head.from_tail)
        return detect_with_tail(engine, frames, count, results, error);
    besra_status status = BESRA_OK;
    for (int started = 0, ended = 0; ended < started || (count && status == BESRA_OK);) {
        if (count && status == BESRA_OK && started - ended < engine->slot_count) {
            besra_slot *slot = engine->flights[started % engine->slot_count].slot;
            int taken = (int)BESRA_MIN(count, (size_t)engine->network->batch);
            status = start_run(engine, slot, frames, taken, &taken, error);
            started += status == BESRA_OK;
            frames += taken;
            count -= (size_t)taken;
        } else {
            besra_slot *slot = engine->flights[ended++ % engine->slot_count].slot;
            besra_status waited = besra_slot_wait(slot, results, status == BESRA_OK ? error : NULL);
            if (status == BESRA_OK) status = waited;
        }
    }
    return status;
}

static besra_status detect_with(besra_engine *engine, besra_composer *composer,
                                const besra_frame *frames, int count, besra_results *results,
                                besra_error *error) {
    if (composer) return composer->detect(composer, frames, count, results, error);
    return besra_engine_detect_plainly(engine, frames, (size_t)count, results, error);
}

besra_status besra_composer_detect_inside(const besra_composer *composer, const besra_frame *frames,
                                          int count, besra_results *results, besra_error *error) {
    return detect_with(composer->engine, composer->inner, frames, count, results, error);
}

besra_status besra_engine_detect_composed(besra_engine *engine, const besra_frame *frames,
                                          int count, besra_results *results, besra_error *error) {
    return detect_with(engine, engine->composer, frames, count, results, error);
}

static besra_status finish_flight(flight *own, besra_error *error) {
    return besra_engine_detect_composed(own->engine, own->frames, own->count, &own->finished,
                                        error);
}

static void finish_in_background(void *argument) {
    flight *own = argument;
    own->status = finish_flight(own, &own->error);
}

static besra_status start_in_background(besra_engine *engine, flight *own, besra_error *error) {
    if (!engine->background)
        BESRA_TRY(besra_background_start(finish_in_background, engine->slot_count,
                                         &engine->background, error));
    besra_background_add(engine->background, own);
    return BESRA_OK;
}

static besra_status enqueue(besra_engine *engine, const besra_frame *frames, size_t count,
                            bool may_block, besra_error *error) {
    BESRA_REQUIRE(error, engine->pending < engine->slot_count,
                  "%d batches are in flight already; call besra_engine_wait, or create the engine "
                  "with a larger in_flight",
                  engine->pending);
    BESRA_TRY(read_frames(engine, frames, count, error));
    flight *own = next_flight(engine);
    besra_results_clear(&own->finished);
    if (!engine->composer && !engine->network->model->head.from_tail) {
        own->place = FLIGHT_IN_SLOT;
        BESRA_TRY(start_runs(own, error));
    } else if (engine->composer && !may_block && !engine->compiler.runner->is_host &&
               !besra_frames_are_tied_to_thread(own->frames, own->count)) {
        own->place = FLIGHT_IN_BACKGROUND;
        BESRA_TRY(start_in_background(engine, own, error));
    } else {
        own->place = FLIGHT_FINISHED;
        besra_background_wait(engine->background, 0);
        BESRA_TRY(finish_flight(own, error));
    }
    engine->pending++;
    return BESRA_OK;
}

besra_status besra_engine_enqueue(besra_engine *engine, const besra_frame *frames, size_t count,
                                  besra_error *error) {
    return enqueue(engine, frames, count, false, error);
}

besra_status besra_engine_detect_now(besra_engine *engine, const besra_frame *frames, size_t count,
                                     besra_results *results, besra_error *error) {
    BESRA_TRY(besra_engine_require_idle(engine, error));
    BESRA_TRY(enqueue(engine, frames, count, true, error));
    return besra_engine_dequeue(engine, results, error);
}

bool besra_engine_is_ready(besra_engine *engine) {
    if (!engine->pending) return false;
    const flight *own = &engine->flights[engine->oldest];
    besra_runner *runner = engine->compiler.runner;
    if (own->place == FLIGHT_IN_BACKGROUND)
        return besra_background_is_done(engine->background, engine->pending - 1);
    return own->place == FLIGHT_FINISHED || runner->backend->poll(runner, engine->oldest);
}

besra_status besra_engine_dequeue(besra_engine *engine, besra_results *results,
                                  besra_error *error) {
    besra_results_clear(results);
    BESRA_REQUIRE(error, engine->pending > 0,
                  "nothing is in flight; call besra_engine_submit first");
    flight *own = &engine->flights[engine->oldest];
    engine->oldest = (engine->oldest + 1) % engine->slot_count;
    engine->pending--;
    if (own->place == FLIGHT_IN_BACKGROUND) {
        besra_background_wait(engine->background, engine->pending);
        if (own->status != BESRA_OK)
            return BESRA_FAIL(error, own->status, "%s", own->error.message);
    }
    if (own->finished.frame_count) besra_results_swap(results, &own->finished);
    besra_status status =
        own->place == FLIGHT_IN_SLOT ? besra_slot_wait(own->slot, results, error) : BESRA_OK;
    if (status != BESRA_OK) {
        besra_results_clear(results);
        return status;
    }
    BESRA_TRY(besra_require_probabilities(engine->network, results, error));
    return besra_require_finite(engine->network, results, error);
}

besra_status besra_engine_time_stages(besra_engine *engine, const besra_frame *frames, size_t count,
                                      double *times, besra_error *error) {
    const besra_network *network = engine->network;
    besra_batch batch;
    BESRA_TRY(besra_engine_require_idle(engine, error));
    BESRA_TRY(read_frames(engine, frames, count, error));
    BESRA_TRY(prepare_first_slot(engine, next_flight(engine)->frames, (int)count, &batch, error));
    if (network->model->head.from_tail)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s has its NMS inside, which cannot be profiled; export it without",
                          network->model->name);
    return engine->compiler.runner->backend->profile(network->program, batch, times, error);
}

besra_status besra_engine_run_frame(besra_engine *engine, const besra_frame *frame,
                                    const besra_tensor *outputs, int *not_finite,
                                    besra_error *error) {
    const besra_backend *backend = engine->compiler.runner->backend;
    besra_batch batch;
    BESRA_TRY(read_frames(engine, frame, 1, error));
    BESRA_TRY(prepare_first_slot(engine, next_flight(engine)->frames, 1, &batch, error));
    return backend->run(engine->network->program, &batch, NULL, outputs, not_finite, error);
}

besra_status besra_engine_run_tensors(besra_engine *engine, const besra_tensor *inputs,
                                      const besra_tensor *outputs, besra_error *error) {
    BESRA_TRY(besra_slot_reserve(engine->flights->slot, engine->network, error));
    return besra_network_run(engine->network, inputs, outputs, error);
}
