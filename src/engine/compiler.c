#include "engine/compiler.h"

#include "engine/devices.h"

/* False if memory ran out. */
static bool keep_text(besra_compiler *compiler, const char *text, const char **copy) {
    *copy = text ? besra_region_format(&compiler->region, "%s", text) : NULL;
    return *copy || !text;
}

/* Composers and tails wait for each batch, so they want all the threads on it. */
static int side_by_side(const besra_model *model, const besra_engine_options *options) {
    if (options->tile_width || options->second_model || model->cascade || model->head.from_tail)
        return 0;
    return (int)BESRA_MIN(options->side_by_side, options->in_flight);
}

static besra_status open_named(besra_compiler *compiler, const char *name,
                               const besra_engine_options *options, besra_error *error) {
    besra_device device;
    BESRA_TRY(besra_device_find(name, &device, error));
    besra_open_options opening = {.index = device.index,
                                  .threads = (int)options->threads,
                                  .slot_count = (int)options->in_flight,
                                  .side_by_side = side_by_side(compiler->model, options),
                                  .precision = options->precision};
    return device.backend->open(&opening, &compiler->runner, error);
}

static besra_status open_device(besra_compiler *compiler, const besra_engine_spec *spec,
                                besra_error *error) {
    if (spec->device && strcmp(spec->device, "auto") != 0)
        return open_named(compiler, spec->device, &spec->options, error);
    if (spec->options.precision == BESRA_PRECISION_BF16) {
        compiler->fallback = "bf16 was asked for, and GPUs take fp16";
        return open_named(compiler, "cpu", &spec->options, error);
    }
    besra_error why;
    besra_status status = open_named(compiler, "cuda", &spec->options, &why);
    if (status == BESRA_OK) return BESRA_OK;
    if (status == BESRA_ERR_ARGUMENT) return BESRA_FAIL(error, status, "%s", why.message);
    if (!keep_text(compiler, why.message, &compiler->fallback)) return BESRA_OUT_OF_MEMORY(error);
    return open_named(compiler, "cpu", &spec->options, error);
}

static besra_status check_precision(const besra_compiler *compiler, besra_precision precision,
                                    besra_error *error) {
    const besra_runner *runner = compiler->runner;
    if (!runner->is_host && precision == BESRA_PRECISION_BF16)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "bf16 is for CPUs, and the device is %s; use fp16", runner->device);
    if (!runner->is_host || runner->fast_precisions >> precision & 1) return BESRA_OK;
    if (precision == BESRA_PRECISION_BF16)
        return BESRA_FAIL(
            error, BESRA_ERR_UNSUPPORTED,
            "bf16 needs a processor with AVX-512 BF16. This one (%s) has none, or the "
            "build or BESRA_CPU_KERNELS leaves it out; use fp32. `besra doctor` lists "
            "the precisions that are faster here",
            runner->device_name);
    if (precision == BESRA_PRECISION_FP16)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "fp16 needs a GPU, or an Arm processor with FHM, and the device is "
                          "another CPU; use %s%s%s",
                          runner->fast_precisions >> BESRA_PRECISION_BF16 & 1 ? "bf16 or fp32"
                                                                              : "fp32",
                          compiler->fallback ? ". No GPU was used because " : "",
                          compiler->fallback ? compiler->fallback : "");
    return BESRA_OK;
}

static besra_status choose_target(besra_compiler *compiler, besra_precision precision,
                                  besra_error *error) {
    const besra_runner *runner = compiler->runner;
    BESRA_TRY(check_precision(compiler, precision, error));
    if (precision == BESRA_PRECISION_DEFAULT)
        precision = runner->default_type == BESRA_F16 ? BESRA_PRECISION_FP16 : BESRA_PRECISION_FP32;
    compiler->precision = precision;
    besra_type type = precision == BESRA_PRECISION_FP32 ? BESRA_F32 : runner->narrow_type;
    compiler->target = runner->backend->target(runner, type);
    return BESRA_OK;
}

static bool follows_pictures(const besra_engine_spec *spec) {
    const besra_engine_options *options = &spec->options;
    const besra_preprocess *rule = &spec->model->preprocess;
    if (options->width || options->input_shape_count || options->output_count) return false;
    return (rule->short_side || rule->rectangle_stride) && !spec->model->head.from_tail;
}

static bool shrinks_batches(const besra_engine_spec *spec, const besra_runner *runner) {
    const besra_engine_options *options = &spec->options;
    if (options->input_shape_count || options->output_count || runner->is_host) return false;
    if (spec->model->head.from_tail || spec->model->cascade) return false;
    if (options->precision == BESRA_PRECISION_INT8) return false;
    return options->shrinks_batches && options->batch > 1;
}

static besra_status create_store(besra_compiler *compiler, besra_error *error) {
    compiler->store = BESRA_NEW(&compiler->region, besra_constant_store, 1);
    if (!compiler->store) return BESRA_OUT_OF_MEMORY(error);
    compiler->store->model_file = compiler->model->weights_file;
    compiler->store->model_region = &compiler->model->region;
    return BESRA_OK;
}

besra_status besra_compiler_open(besra_compiler *compiler, const besra_engine_spec *spec,
                                 besra_error *error) {
    if (spec->model->cascade && spec->fuser.fuse)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s is MTCNN, which does not run in int8; use fp16 or fp32",
                          spec->model->name);
    compiler->model = spec->model;
    compiler->fuser = spec->fuser;
    if (!keep_text(compiler, spec->options.tuning_folder, &compiler->tuning_folder) ||
        !keep_text(compiler, spec->options.calibration_path, &compiler->calibration_path))
        return BESRA_OUT_OF_MEMORY(error);
    BESRA_TRY(open_device(compiler, spec, error));
    compiler->follows_pictures = follows_pictures(spec);
    if (compiler->follows_pictures || shrinks_batches(spec, compiler->runner))
        BESRA_TRY(create_store(compiler, error));
    return choose_target(compiler, spec->options.precision, error);
}

void besra_compiler_release(besra_compiler *compiler) {
    if (compiler->runner) compiler->runner->backend->close(compiler->runner);
    if (compiler->store) besra_constant_store_release(compiler->store);
    besra_region_free(&compiler->region);
}
