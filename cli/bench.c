/* besra bench */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/load.h"
#include "cli/npy.h"
#include "cli/timing.h"

enum {
    MIN_RUNS = 10,
    MAX_RUNS = 1000,
    WARM_UP_MS = 200,
    TIMED_MS = 2000,
    PROFILE_RUNS = 9,
    TRANSFERS_IN_FLIGHT = 3
};

typedef struct {
    const cli_options *options;
    cli_detector detector;
    besra_buffer *pixels;
    besra_frame *frames;
    cli_latency latency;
    double wall_ms;  /* For each batch, over all the runs. */
    double *step_ms; /* With --profile: preprocessing, each layer, then decode and NMS. */
    size_t step_count;
    besra_error error;
} bench_job;

static double now_ms(void) { return cli_seconds() * 1e3; }

static int check(bench_job *job, besra_status status) { return cli_check(status, &job->error); }

/* Noise over triangle waves, different in each frame. Zeros would let the hardware run faster. */
static void paint(uint8_t *pixels, size_t width, size_t height, uint32_t seed) {
    enum { WAVE_HEIGHT = 191, NOISE_BITS = 6 };
    uint32_t random = seed;
    for (size_t at = 0; at < width * height * 3; at++) {
        random = random * 1664525 + 1013904223; /* The generator of Numerical Recipes. */
        size_t channel = at % 3, x = at / 3 % width, y = at / 3 / width;
        long phase = (long)(x * (channel + 1) + y * (seed % 3 + 1)) % (2L * WAVE_HEIGHT);
        pixels[at] = (uint8_t)(labs(phase - WAVE_HEIGHT) + (random >> (32 - NOISE_BITS)));
    }
}

static int make_frames(bench_job *job) {
    const besra_engine_info *info = &job->detector.info;
    besra_memory memory = job->options->with_transfers ? BESRA_MEMORY_HOST : BESRA_MEMORY_DEVICE;
    size_t size = (size_t)info->width * info->height * 3;
    CLI_TRY(check(job, besra_buffer_create(info->device, memory, size * info->batch, &job->pixels,
                                           &job->error)));
    job->frames = calloc(info->batch, sizeof *job->frames);
    uint8_t *picture = job->frames ? malloc(size) : NULL;
    if (!picture) {
        cli_say(EXIT_FAILED, "out of memory");
        return EXIT_FAILED;
    }
    besra_status status = BESRA_OK;
    for (uint32_t i = 0; status == BESRA_OK && i < info->batch; i++) {
        paint(picture, info->width, info->height, i);
        status = besra_buffer_write(job->pixels, i * size, picture, size, &job->error);
        job->frames[i] = (besra_frame){.struct_size = sizeof(besra_frame),
                                       .width = info->width,
                                       .height = info->height,
                                       .data = (char *)besra_buffer_data(job->pixels) + i * size,
                                       .size = size,
                                       .memory = memory};
    }
    free(picture);
    return check(job, status);
}

/* A run's time is the device's own; with transfers, it is from submitting to having the boxes. */
static int run_batches(bench_job *job, size_t runs, double *times_ms) {
    const cli_detector *d = &job->detector;
    double start = now_ms();
    for (size_t submitted = 0, done = 0; done < runs; done++) {
        for (; submitted < runs && submitted < done + d->info.in_flight; submitted++) {
            times_ms[submitted] = now_ms();
            CLI_TRY(check(job,
                          besra_engine_submit(d->engine, job->frames, d->info.batch, &job->error)));
        }
        CLI_TRY(check(job, besra_engine_wait(d->engine, d->results, &job->error)));
        if (job->options->with_transfers)
            times_ms[done] = now_ms() - times_ms[done];
        else
            times_ms[done] = besra_results_milliseconds(d->results);
    }
    job->wall_ms = (now_ms() - start) / (double)runs;
    return EXIT_DONE;
}

static int measure(bench_job *job) {
    double unused = 0, warm_at = now_ms() + WARM_UP_MS;
    do CLI_TRY(run_batches(job, 1, &unused));
    while (now_ms() < warm_at);
    size_t runs = (size_t)job->options->runs;
    if (!runs) runs = (size_t)fmin(fmax(TIMED_MS / job->wall_ms, MIN_RUNS), MAX_RUNS);
    double *times_ms = calloc(runs, sizeof *times_ms);
    if (!times_ms) return cli_say(EXIT_FAILED, "out of memory");
    int status = run_batches(job, runs, times_ms);
    job->latency = cli_latency_of(times_ms, runs);
    free(times_ms);
    return status;
}

/* Leaves each step's median at the front of step_ms. */
static int profile(bench_job *job) {
    const cli_detector *d = &job->detector;
    size_t steps = d->info.layer_count + 2;
    job->step_count = steps;
    job->step_ms = calloc(PROFILE_RUNS * steps, sizeof *job->step_ms);
    if (!job->step_ms) return cli_say(EXIT_FAILED, "out of memory");
    for (size_t run = 0; run < PROFILE_RUNS; run++)
        CLI_TRY(check(job, besra_engine_profile(d->engine, job->frames, d->info.batch,
                                                job->step_ms + run * steps, steps, &job->error)));
    for (size_t step = 0; step < steps; step++) {
        double times_ms[PROFILE_RUNS];
        for (size_t run = 0; run < PROFILE_RUNS; run++)
            times_ms[run] = job->step_ms[run * steps + step];
        job->step_ms[step] = cli_latency_of(times_ms, PROFILE_RUNS).median_ms;
    }
    return EXIT_DONE;
}

static besra_layer_info describe_step(const bench_job *job, size_t step) {
    besra_layer_info layer = {
        .name = step ? "decode and NMS" : "preprocess", .op = "", .kernel = ""};
    if (step > 0 && step + 1 < job->step_count)
        besra_engine_get_layer(job->detector.engine, step - 1, &layer, sizeof layer, NULL);
    return layer;
}

static cli_shape_text shape_of(const besra_layer_info *layer) {
    return layer->rank ? cli_format_shape(layer->dims, layer->rank) : (cli_shape_text){""};
}

static double total_floor_ms(const cli_detector *detector) {
    double total = 0;
    besra_layer_info layer;
    for (size_t i = 0; i < detector->info.layer_count; i++)
        if (besra_engine_get_layer(detector->engine, i, &layer, sizeof layer, NULL) == BESRA_OK)
            total += layer.floor_ms;
    return total;
}

static double throughput(const bench_job *job) {
    double batch_ms = job->options->with_transfers ? job->wall_ms : job->latency.median_ms;
    return cli_images_per_second(job->detector.info.batch, batch_ms);
}

static json_t *steps_json(const bench_job *job) {
    json_t *steps = json_array();
    for (size_t step = 0; step < job->step_count; step++) {
        besra_layer_info layer = describe_step(job, step);
        json_t *row =
            json_pack("{s:o, s:s, s:s, s:s, s:f, s:f, s:I, s:I}", "name", cli_json_name(layer.name),
                      "op", layer.op, "shape", shape_of(&layer).text, "kernel", layer.kernel, "ms",
                      job->step_ms[step], "floor_ms", layer.floor_ms, "flops",
                      (json_int_t)layer.flops, "bytes", (json_int_t)layer.bytes);
        if (json_array_append_new(steps, row) == 0) continue;
        json_decref(steps);
        return NULL;
    }
    return steps;
}

static int print_json(const bench_job *job) {
    const besra_engine_info *info = &job->detector.info;
    json_t *all = cli_timing_json(job->latency, throughput(job), info->device, info->batch);
    json_t *more =
        json_pack("{s:f, s:i, s:i, s:s, s:s, s:o, s:f}", "wall_ms", job->wall_ms, "width",
                  (int)info->width, "height", (int)info->height, "precision",
                  cli_precision_name(info->precision), "kernels", info->kernels, "device_name",
                  cli_json_name(info->device_name), "floor_ms", total_floor_ms(&job->detector));
    bool is_complete =
        json_object_update(all, more) == 0 &&
        (!job->step_count || json_object_set_new(all, "layers", steps_json(job)) == 0);
    json_decref(more);
    if (is_complete) return cli_print_json(all);
    json_decref(all);
    return cli_say(EXIT_FAILED, "out of memory");
}

static void print_steps(const bench_job *job) {
    printf("%-15s %-40s %-17s %-20s %9s %9s %9s %6s\n", "layer", "op", "output", "kernel", "us",
           "floor us", "GFLOP/s", "GB/s");
    for (size_t step = 0; step < job->step_count; step++) {
        besra_layer_info layer = describe_step(job, step);
        double nanoseconds = fmax(job->step_ms[step] * 1e6, 1);
        char floor_us[16] = "";
        if (layer.floor_ms > 0) snprintf(floor_us, sizeof floor_us, "%.1f", layer.floor_ms * 1e3);
        cli_print("%-15s %-40s %-17s %-20s %9.1f %9s %9.0f %6.0f\n", layer.name, layer.op,
                  shape_of(&layer).text, layer.kernel, nanoseconds * 1e-3, floor_us,
                  (double)layer.flops / nanoseconds, (double)layer.bytes / nanoseconds);
    }
}

static void print_text(const bench_job *job) {
    const besra_engine_info *info = &job->detector.info;
    if (job->step_count) print_steps(job);
    printf("%s (%s), %s, %s kernels, %ux%u, batch %u, %zu runs\n", info->device, info->device_name,
           cli_precision_name(info->precision), info->kernels, info->width, info->height,
           info->batch, job->latency.runs);
    printf("median %.3f ms, p99 %.3f ms, %.1f images/s\n", job->latency.median_ms,
           job->latency.p99_ms, throughput(job));
    double floor_ms = total_floor_ms(&job->detector);
    if (job->step_count && floor_ms > 0) printf("the layers' floors add up to %.3f ms\n", floor_ms);
}

static int open_and_measure(bench_job *job) {
    uint32_t in_flight = job->options->with_transfers ? TRANSFERS_IN_FLIGHT : 1;
    CLI_TRY(cli_open_detector(job->options, in_flight, &job->detector));
    CLI_TRY(make_frames(job));
    return measure(job);
}

static void release(bench_job *job) {
    cli_close_detector(&job->detector);
    besra_buffer_destroy(job->pixels);
    free(job->frames);
    free(job->step_ms);
}

/* The CPU's default is FP32, so a user may not know of the rest. The gain depends on the model. */
static void tell_of_gains(const cli_options *options, double fp32_ms) {
    besra_device_info cpu;
    if (besra_device_get_info(0, &cpu, sizeof cpu, NULL) != BESRA_OK) return;
    cli_options narrower = *options;
    narrower.device = "cpu";
    narrower.precision = cli_half_precision(&cpu);
    bench_job job = {.options = &narrower};
    if (narrower.precision && open_and_measure(&job) == EXIT_DONE)
        printf("with --precision %s (%s kernels): median %.3f ms, %.2f times as fast\n",
               cli_precision_name(narrower.precision), job.detector.info.kernels,
               job.latency.median_ms, fp32_ms / job.latency.median_ms);
    release(&job);
    if (cpu.fast_precisions >> BESRA_PRECISION_INT8 & 1)
        puts("this processor has kernels for --precision int8, given a calibration or a quantised "
             "file");
}

static int bench(bench_job *job) {
    CLI_TRY(open_and_measure(job));
    if (job->options->profile) CLI_TRY(profile(job));
    if (job->options->json) return print_json(job);
    print_text(job);
    return EXIT_DONE;
}

int cli_bench(const cli_options *options) {
    bench_job job = {.options = options};
    int status = bench(&job);
    bool could_gain = status == EXIT_DONE && !options->json && !options->precision &&
                      strcmp(job.detector.info.device, "cpu") == 0;
    release(&job);
    if (could_gain) tell_of_gains(options, job.latency.median_ms);
    return status;
}
