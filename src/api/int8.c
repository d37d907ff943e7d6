/* Giving an engine its INT8 steps. */
#include "api/engine.h"
#include "int8/calibration.h"
#include "passes/passes.h"

/* Chosen outputs may need only some of the weights. */
static besra_status hash_whole_model(const besra_engine *engine, besra_binding binding,
                                     uint64_t *hash, besra_error *error) {
    if (!binding.output_count) {
        *hash = besra_weights_hash(&engine->instance.graph);
        return BESRA_OK;
    }
    besra_instance whole = {0};
    binding.outputs = NULL, binding.output_count = 0;
    besra_status status = besra_instance_create(engine->model, binding, &whole, error);
    if (status == BESRA_OK) *hash = besra_weights_hash(&whole.graph);
    besra_instance_release(&whole);
    return status;
}

static besra_status use_calibration(besra_engine *engine, besra_binding binding,
                                    besra_calibration *calibration, besra_error *error) {
    uint64_t hash;
    BESRA_TRY(besra_calibration_read(engine->calibration_path, calibration, error));
    BESRA_TRY(hash_whole_model(engine, binding, &hash, error));
    BESRA_TRY(besra_calibration_check(calibration, engine->model, hash, error));
    besra_status status = besra_passes_fuse(&engine->instance.graph, error);
    if (status == BESRA_OK)
        status = besra_calibration_apply(calibration, &engine->instance.graph,
                                         binding.output_count > 0, error);
    if (status != BESRA_OK)
        besra_error_prefix(error, "%s", engine->model->name);
    else if (engine->target.bytes_per_ms > 0)
        besra_pass_drop_slow_int8(&engine->instance.graph, engine->target.flops_per_ms,
                                  engine->target.bytes_per_ms);
    return status;
}

besra_status besra_engine_fuse_for_int8(besra_engine *engine, besra_binding binding,
                                        besra_error *error) {
    if (engine->calibration_path) {
        besra_calibration calibration;
        besra_status status = use_calibration(engine, binding, &calibration, error);
        besra_region_free(&calibration.region);
        return status;
    }
    BESRA_TRY(besra_passes_fuse(&engine->instance.graph, error));
    BESRA_REQUIRE(error, besra_apply_stated_steps(&engine->instance.graph) || binding.output_count,
                  "%s states no scales, so int8 needs a calibration; make one with `besra "
                  "calibrate`, and give it with --calibration FILE",
                  engine->model->name);
    return BESRA_OK;
}
