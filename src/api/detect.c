/* Detecting: batches in flight. */
#include <stdio.h>

#include "api/engine.h"

besra_status besra_engine_require_detection(const besra_engine *engine, besra_error *error) {
    if (!engine->cannot_detect) return BESRA_OK;
    return BESRA_FAIL(
        error, BESRA_ERR_UNSUPPORTED,
        "%s cannot detect, because %s; `besra run` and besra_engine_run give its tensors",
        engine->model->name, engine->cannot_detect);
}

besra_status besra_engine_submit(besra_engine *engine, const besra_frame *frames, size_t count,
                                 besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    int slots = engine->network.in_flight;
    BESRA_REQUIRE(error, engine->pending < slots,
                  "%d batches are in flight already; call besra_engine_wait, or create the engine "
                  "with a larger in_flight",
                  engine->pending);
    besra_batch batch;
    BESRA_TRY(besra_engine_take_frames(engine, frames, count, &batch, error));
    int slot = (engine->oldest + engine->pending) % slots;
    besra_results *finished = &engine->finished[slot];
    besra_results_clear(finished);
    if (engine->model->head.from_tail)
        BESRA_TRY(besra_engine_detect_with_tail(engine, batch, finished, error));
    else if (besra_engine_needs_other_sizes(engine, batch))
        BESRA_TRY(besra_engine_detect_at_other_sizes(engine, batch, finished, error));
    else
        BESRA_TRY(engine->runner->backend->submit(engine->runner, slot, batch, error));
    engine->pending++;
    return BESRA_OK;
}

besra_status besra_engine_wait(besra_engine *engine, besra_results *results, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    BESRA_REQUIRE_POINTER(error, results);
    besra_results_clear(results);
    BESRA_REQUIRE(error, engine->pending > 0,
                  "nothing is in flight; call besra_engine_submit first");
    int slot = engine->oldest;
    engine->oldest = (slot + 1) % engine->network.in_flight;
    engine->pending--;
    besra_status status = BESRA_OK;
    if (engine->finished[slot].frame_count)
        besra_results_swap(results, &engine->finished[slot]);
    else
        status = engine->runner->backend->wait(engine->runner, slot, results, error);
    if (status != BESRA_OK) besra_results_clear(results);
    for (size_t i = 0; i < results->frame_count; i++) {
        if (!results->frames[i].not_finite) continue;
        char where[48] = "for this frame";
        if (results->frame_count > 1)
            snprintf(where, sizeof where, "for frame %zu of the batch", i);
        return besra_engine_not_finite(engine, where, error);
    }
    return status;
}

besra_status besra_engine_detect(besra_engine *engine, const besra_frame *frames, size_t count,
                                 besra_results *results, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    BESRA_REQUIRE_POINTER(error, results);
    besra_results_clear(results);
    BESRA_TRY(besra_engine_require_idle(engine, error));
    BESRA_TRY(besra_engine_submit(engine, frames, count, error));
    return besra_engine_wait(engine, results, error);
}

int besra_engine_poll(besra_engine *engine) {
    if (!engine || !engine->pending) return 0;
    return engine->finished[engine->oldest].frame_count ||
           engine->runner->backend->poll(engine->runner, engine->oldest);
}
