#include "engine/engine.h"

#include <stdlib.h>

#include "engine/frames.h"
#include "engine/slot.h"
#include "engine/tail.h"
#include "engine/verdict.h"

enum { USUAL_MAX_DETECTIONS = 300 };

/* A batch in flight. */
typedef struct {
    besra_slot *slot;
    besra_results finished; /* Of its first frames, if they were done as it was submitted. */
    bool is_running;        /* The others are on the device. */
} flight;

struct besra_engine {
    besra_compiler compiler;
    besra_shapes shapes;
    const besra_network *network; /* The first. */
    besra_selection selection;    /* It owns its classes. */
    uint64_t last_version;
    uint32_t stated_limit;
    besra_composer *composer; /* The outermost, or NULL. */
    besra_frame *frames;      /* The batch being submitted, checked. */
    flight *flights;          /* A ring. */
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
    engine->frames = calloc((size_t)network->batch, sizeof *engine->frames);
    engine->flights = calloc((size_t)runner->slot_count, sizeof *engine->flights);
    if (!engine->frames || !engine->flights) return BESRA_OUT_OF_MEMORY(error);
    engine->slot_count = runner->slot_count;
    for (int i = 0; i < engine->slot_count; i++)
        BESRA_TRY(besra_slot_create(runner, i, network->batch, &engine->flights[i].slot, error));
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
    while (engine->composer) {
        besra_composer *outermost = engine->composer;
        engine->composer = outermost->inner;
        outermost->close(outermost);
    }
    for (int i = 0; i < engine->slot_count; i++) {
        besra_results_release(&engine->flights[i].finished);
        besra_slot_destroy(engine->flights[i].slot);
    }
    besra_shapes_release(&engine->shapes);
    besra_compiler_release(&engine->compiler);
    free((void *)engine->selection.options.classes);
    free(engine->flights);
    free(engine->frames);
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
    if (options.max_detections == BESRA_MODELS_OWN)
        options.max_detections = head->max_detections ? head->max_detections : USUAL_MAX_DETECTIONS;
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
    int bound_count = engine->shapes.follows_pictures ? 1 : engine->slot_count;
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
    besra_detect_options *current = &engine->selection.options;
    if (!engine->selection.version || !differ_only_in_thresholds(current, &wanted))
        BESRA_TRY(replace_selection(engine, wanted, error));
    engine->stated_limit =
        options->max_detections == BESRA_MODELS_OWN ? 0 : options->max_detections;
    current->score_threshold = wanted.score_threshold;
    current->iou_threshold = wanted.iou_threshold;
    return BESRA_OK;
}

static besra_status read_frames(besra_engine *engine, const besra_frame *frames, size_t count,
                                besra_error *error) {
    BESRA_TRY(besra_network_require_detection(engine->network, error));
    BESRA_REQUIRE(error, count >= 1 && count <= (size_t)engine->network->batch,
                  "%zu frames were passed; expected 1 to the engine's batch of %d", count,
                  engine->network->batch);
    for (size_t i = 0; i < count; i++)
        BESRA_TRY(besra_frame_read(frames, i, &engine->frames[i], error));
    return BESRA_OK;
}

static flight *next_flight(const besra_engine *engine) {
    return &engine->flights[(engine->oldest + engine->pending) % engine->slot_count];
}

/* Frames of one input size go together. All such runs but the last are waited for here, and added
 * to the results. */
static besra_status start_runs(besra_engine *engine, besra_slot *slot, const besra_frame *frames,
                               int count, besra_results *results, besra_error *error) {
    const besra_detect_options *options = &engine->selection.options;
    for (int first = 0, taken; first < count; first += taken) {
        if (first > 0) BESRA_TRY(besra_slot_wait(slot, results, error));
        besra_network *network;
        BESRA_TRY(besra_shapes_choose(&engine->shapes, frames + first, count - first, &network,
                                      &taken, error));
        BESRA_TRY(besra_slot_bind(slot, network, &engine->selection, error));
        BESRA_TRY(besra_slot_describe(slot, options, frames + first, taken, NULL, error));
        BESRA_TRY(besra_slot_submit(slot, error));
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

static besra_status detect_batch(besra_engine *engine, const besra_frame *frames, int count,
                                 besra_results *results, besra_error *error) {
    if (engine->network->model->head.from_tail) {
        besra_batch batch;
        BESRA_TRY(prepare_first_slot(engine, frames, count, &batch, error));
        return besra_tail_detect(engine->network, &engine->selection.options, batch, results,
                                 error);
    }
    besra_slot *slot = next_flight(engine)->slot;
    BESRA_TRY(start_runs(engine, slot, frames, count, results, error));
    return besra_slot_wait(slot, results, error);
}

besra_status besra_engine_detect_plainly(besra_engine *engine, const besra_frame *frames,
                                         size_t count, besra_results *results, besra_error *error) {
    size_t batch = (size_t)engine->network->batch;
    for (size_t first = 0; first < count; first += batch)
        BESRA_TRY(detect_batch(engine, frames + first, (int)BESRA_MIN(count - first, batch),
                               results, error));
    return BESRA_OK;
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

besra_status besra_engine_enqueue(besra_engine *engine, const besra_frame *frames, size_t count,
                                  besra_error *error) {
    BESRA_REQUIRE(error, engine->pending < engine->slot_count,
                  "%d batches are in flight already; call besra_engine_wait, or create the engine "
                  "with a larger in_flight",
                  engine->pending);
    BESRA_TRY(read_frames(engine, frames, count, error));
    flight *own = next_flight(engine);
    besra_results_clear(&own->finished);
    own->is_running = !engine->composer && !engine->network->model->head.from_tail;
    if (own->is_running)
        BESRA_TRY(start_runs(engine, own->slot, engine->frames, (int)count, &own->finished, error));
    else
        BESRA_TRY(detect_with(engine, engine->composer, engine->frames, (int)count, &own->finished,
                              error));
    engine->pending++;
    return BESRA_OK;
}

bool besra_engine_is_ready(besra_engine *engine) {
    if (!engine->pending) return false;
    besra_runner *runner = engine->compiler.runner;
    return !engine->flights[engine->oldest].is_running ||
           runner->backend->poll(runner, engine->oldest);
}

besra_status besra_engine_dequeue(besra_engine *engine, besra_results *results,
                                  besra_error *error) {
    besra_results_clear(results);
    BESRA_REQUIRE(error, engine->pending > 0,
                  "nothing is in flight; call besra_engine_submit first");
    flight *own = &engine->flights[engine->oldest];
    engine->oldest = (engine->oldest + 1) % engine->slot_count;
    engine->pending--;
    if (own->finished.frame_count) besra_results_swap(results, &own->finished);
    besra_status status = own->is_running ? besra_slot_wait(own->slot, results, error) : BESRA_OK;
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
    BESRA_TRY(prepare_first_slot(engine, engine->frames, (int)count, &batch, error));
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
    BESRA_TRY(prepare_first_slot(engine, engine->frames, 1, &batch, error));
    return backend->run(engine->network->program, &batch, NULL, outputs, not_finite, error);
}

besra_status besra_engine_run_tensors(besra_engine *engine, const besra_tensor *inputs,
                                      const besra_tensor *outputs, besra_error *error) {
    BESRA_TRY(besra_slot_reserve(engine->flights->slot, engine->network, error));
    return besra_network_run(engine->network, inputs, outputs, error);
}
