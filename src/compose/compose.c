#include "compose/compose.h"

#include "compose/mtcnn.h"
#include "compose/second.h"
#include "compose/tiles.h"
#include "engine/devices.h"

enum { REGIONS_AT_ONCE = 16 }; /* On a GPU. The CPU gains nothing by a batch. */

static bool names_gpu(const char *device) {
    besra_device found;
    bool is_auto = !device || !strcmp(device, "auto");
    return besra_device_find(is_auto ? "cuda" : device, &found, NULL) == BESRA_OK &&
           found.backend != &besra_cpu_backend;
}

/* Unless the caller chose a batch. A file may be tied to its own, and memory may be short. */
static besra_status open_for_regions(besra_engine_spec spec, besra_engine **out,
                                     besra_error *error) {
    if (!spec.options.batch && names_gpu(spec.device)) {
        besra_engine_spec batched = spec;
        batched.options.batch = REGIONS_AT_ONCE;
        besra_status status = besra_engine_open(&batched, out, error);
        if (status != BESRA_ERR_UNSUPPORTED && status != BESRA_ERR_MEMORY) return status;
    }
    return besra_engine_open(&spec, out, error);
}

/* It shares the first model's device, but not its size or its calibration. */
static besra_status add_second(besra_engine *engine, const besra_engine_options *options,
                               besra_error *error) {
    besra_engine_spec spec = {.model = options->second_model,
                              .device = besra_engine_network(engine)->compiler->runner->device,
                              .options = {.threads = options->threads,
                                          .in_flight = BESRA_MIN(options->in_flight, 2),
                                          .tuning_folder = options->tuning_folder}};
    if (options->precision != BESRA_PRECISION_INT8) spec.options.precision = options->precision;
    BESRA_TRY(besra_second_check(besra_engine_network(engine), options, error));
    besra_engine *second;
    BESRA_TRY(open_for_regions(spec, &second, error));
    BESRA_TRY(besra_second_add(engine, second, options, error));
    return spec.model->cascade ? besra_mtcnn_add(second, &spec.options, error) : BESRA_OK;
}

besra_status besra_compose_engine(const besra_engine_spec *spec, besra_engine **out,
                                  besra_error *error) {
    const besra_engine_options *options = &spec->options;
    besra_engine *engine;
    if (options->tile_width)
        BESRA_TRY(open_for_regions(*spec, &engine, error));
    else
        BESRA_TRY(besra_engine_open(spec, &engine, error));
    besra_status status = spec->model->cascade ? besra_mtcnn_add(engine, options, error) : BESRA_OK;
    if (status == BESRA_OK && options->tile_width) status = besra_tiles_add(engine, options, error);
    if (status == BESRA_OK && options->second_model) status = add_second(engine, options, error);
    if (status == BESRA_OK)
        *out = engine;
    else
        besra_engine_close(engine);
    return status;
}
