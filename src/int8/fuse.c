#include "int8/fuse.h"

#include "engine/instance.h"
#include "int8/calibration.h"
#include "passes/passes.h"

/* Chosen outputs may need only some of the weights. */
static besra_status hash_all_weights(const besra_fuse_request *request, uint64_t *hash,
                                     besra_error *error) {
    besra_binding binding = request->binding;
    if (!binding.output_count) {
        *hash = besra_weights_hash(request->graph);
        return BESRA_OK;
    }
    besra_instance complete = {0};
    binding.outputs = NULL;
    binding.output_count = 0;
    besra_status status =
        besra_instance_create(request->compiler->model, binding, &complete, error);
    if (status == BESRA_OK) *hash = besra_weights_hash(&complete.graph);
    besra_instance_release(&complete);
    return status;
}

static besra_status use_calibration(const besra_fuse_request *request,
                                    besra_calibration *calibration, besra_error *error) {
    const besra_compiler *compiler = request->compiler;
    uint64_t hash;
    BESRA_TRY(besra_calibration_read(compiler->calibration_path, calibration, error));
    BESRA_TRY(hash_all_weights(request, &hash, error));
    BESRA_TRY(besra_calibration_check(calibration, compiler->model, hash, error));
    besra_status status = besra_passes_fuse(request->graph, error);
    if (status == BESRA_OK)
        status =
            besra_calibration_apply(calibration, request->graph, besra_scheme_of(&compiler->target),
                                    request->binding.output_count > 0, error);
    if (status != BESRA_OK)
        besra_error_prefix(error, "%s", compiler->model->name);
    else
        besra_pass_keep_fast_int8(request->graph, &compiler->target);
    return status;
}

besra_status besra_fuse_for_int8(void *context, const besra_fuse_request *request,
                                 besra_error *error) {
    (void)context;
    const besra_compiler *compiler = request->compiler;
    if (compiler->calibration_path) {
        besra_calibration calibration;
        besra_status status = use_calibration(request, &calibration, error);
        besra_region_free(&calibration.region);
        return status;
    }
    BESRA_TRY(besra_passes_fuse(request->graph, error));
    bool has_scales = besra_pass_use_stated_scales(request->graph, &compiler->target);
    BESRA_REQUIRE(error, has_scales || request->binding.output_count,
                  "%s states no scales, so int8 needs a calibration; make one with `besra "
                  "calibrate`, and give it as `calibration_path`",
                  compiler->model->name);
    return BESRA_OK;
}
