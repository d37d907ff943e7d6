/* besra bench */
#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "cli/load.h"
#include "cli/npy.h"
#include "cli/report.h"

enum {
    LEAST_RUNS = 10,
    MOST_RUNS = 1000,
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
    double *times, *step_times;
    size_t runs, steps;
    double wall_ms; /* For each batch, over all the runs. */
    besra_error error;
} bench_job;

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

/* Noise over slow waves, different in each frame. Zeros would let the hardware run faster. */
static void paint(uint8_t *pixels, size_t width, size_t height, uint32_t seed) {
    uint32_t noise = seed;
    for (size_t at = 0; at < width * height * 3; at++) {
        noise = noise * 1664525 + 1013904223;
        size_t x = at / 3 % width, y = at / 3 / width;
        pixels[at] = (uint8_t)(labs((long)((x * (at % 3 + 1) + y * (seed % 3 + 1)) % 382) - 191) +
                               (noise >> 26));
    }
}

static int make_frames(bench_job *job) {
    const besra_engine_info *info = &job->detector.info;
    besra_memory memory = job->options->with_transfers ? BESRA_MEMORY_HOST : BESRA_MEMORY_DEVICE;
    size_t size = (size_t)info->width * info->height * 3;
    CLI_TRY(cli_check(
        besra_buffer_create(info->device, memory, size * info->batch, &job->pixels, &job->error),
        &job->error));
    job->frames = calloc(info->batch, sizeof *job->frames);
    uint8_t *picture = malloc(size);
    int status = job->frames && picture ? EXIT_DONE : EXIT_FAILED;
    if (status != EXIT_DONE) cli_say(status, "out of memory");
    for (uint32_t i = 0; status == EXIT_DONE && i < info->batch; i++) {
        paint(picture, info->width, info->height, i);
        status = cli_check(besra_buffer_write(job->pixels, i * size, picture, size, &job->error),
                           &job->error);
        job->frames[i] = (besra_frame){.struct_size = sizeof(besra_frame),
                                       .width = info->width,
                                       .height = info->height,
                                       .data = (char *)besra_buffer_data(job->pixels) + i * size,
                                       .size = size,
                                       .memory = memory};
    }
    free(picture);
    return status;
}

/* A run's time is the device's own; with transfers, it is from submitting to having the boxes. */
static int run_batches(bench_job *job, size_t runs, double *times) {
    const cli_detector *d = &job->detector;
    double start = now_ms();
    for (size_t submitted = 0, done = 0; done < runs; done++) {
        for (; submitted < runs && submitted < done + d->info.in_flight; submitted++) {
            times[submitted] = now_ms();
            CLI_TRY(
                cli_check(besra_engine_submit(d->engine, job->frames, d->info.batch, &job->error),
                          &job->error));
        }
        CLI_TRY(cli_check(besra_engine_wait(d->engine, d->results, &job->error), &job->error));
        times[done] = job->options->with_transfers ? now_ms() - times[done]
                                                   : besra_results_milliseconds(d->results);
    }
    job->wall_ms = (now_ms() - start) / (double)runs;
    return EXIT_DONE;
}

static int measure(bench_job *job) {
    double unused = 0, warm_until = now_ms() + WARM_UP_MS;
    do CLI_TRY(run_batches(job, 1, &unused));
    while (now_ms() < warm_until);
    job->runs = job->options->runs
                    ? (size_t)job->options->runs
                    : (size_t)fmin(fmax(TIMED_MS / job->wall_ms, LEAST_RUNS), MOST_RUNS);
    if (!(job->times = calloc(job->runs, sizeof *job->times)))
        return cli_say(EXIT_FAILED, "out of memory");
    return run_batches(job, job->runs, job->times);
}

/* Leaves each step's median at the front of step_times. */
static int profile(bench_job *job) {
    size_t steps = job->steps = job->detector.info.layer_count + 2;
    if (!(job->step_times = calloc(PROFILE_RUNS * steps, sizeof(double))))
        return cli_say(EXIT_FAILED, "out of memory");
    for (size_t run = 0; run < PROFILE_RUNS; run++)
        CLI_TRY(cli_check(besra_engine_profile(job->detector.engine, job->frames,
                                               job->detector.info.batch,
                                               job->step_times + run * steps, steps, &job->error),
                          &job->error));
    for (size_t step = 0; step < steps; step++) {
        double times[PROFILE_RUNS];
        for (size_t run = 0; run < PROFILE_RUNS; run++)
            times[run] = job->step_times[run * steps + step];
        job->step_times[step] = cli_spread_of(times, PROFILE_RUNS).median;
    }
    return EXIT_DONE;
}

static void print_step(const bench_job *job, size_t step) {
    besra_layer_info layer = {
        .name = step ? "decode and NMS" : "preprocess", .op = "", .kernel = ""};
    if (step > 0 && step + 1 < job->steps)
        besra_engine_get_layer(job->detector.engine, step - 1, &layer, sizeof layer, NULL);
    cli_shape_text shape =
        layer.rank ? cli_format_shape(layer.dims, layer.rank) : (cli_shape_text){""};
    double ms = job->step_times[step], per_second = 1e-6 / fmax(ms, 1e-6);
    if (!job->options->json) {
        char least[16] = "";
        if (layer.floor_ms > 0) snprintf(least, sizeof least, "%.1f", layer.floor_ms * 1000);
        printf("%-15s %-40s %-17s %-20s %9.1f %9s %9.0f %6.0f\n", layer.name, layer.op, shape.text,
               layer.kernel, ms * 1000, least, (double)layer.flops * per_second,
               (double)layer.bytes * per_second);
        return;
    }
    printf("%s{\"name\":", step ? "," : ",\"layers\":[");
    cli_print_json_string(layer.name);
    printf(",\"op\":\"%s\",\"shape\":\"%s\",\"kernel\":\"%s\",\"ms\":%.5f,\"floor_ms\":%.5f,"
           "\"flops\":%llu,\"bytes\":"
           "%llu}%s",
           layer.op, shape.text, layer.kernel, ms, layer.floor_ms, (unsigned long long)layer.flops,
           (unsigned long long)layer.bytes, step + 1 == job->steps ? "]" : "");
}

static double floor_ms(const cli_detector *detector) {
    besra_layer_info layer;
    double total = 0;
    for (size_t i = 0;
         besra_engine_get_layer(detector->engine, i, &layer, sizeof layer, NULL) == BESRA_OK; i++)
        total += layer.floor_ms;
    return total;
}

static void print_results(bench_job *job) {
    const besra_engine_info *info = &job->detector.info;
    const char *precision = cli_precision_name(info->precision);
    cli_spread spread = cli_spread_of(job->times, job->runs);
    double rate =
        info->batch * 1000 / (job->options->with_transfers ? job->wall_ms : spread.median);
    if (job->options->json) {
        cli_print_timing(spread, rate, info->device, info->batch, job->runs);
        printf(",\"wall_ms\":%.5f,\"width\":%u,\"height\":%u,\"precision\":\"%s\",\"kernels\":\"%"
               "s\",\"device_name\":",
               job->wall_ms, info->width, info->height, precision, info->kernels);
        cli_print_json_string(info->device_name);
        printf(",\"floor_ms\":%.5f", floor_ms(&job->detector));
    } else if (job->steps) {
        printf("%-15s %-40s %-17s %-20s %9s %9s %9s %6s\n", "layer", "op", "output", "kernel", "us",
               "floor us", "GFLOP/s", "GB/s");
    }
    for (size_t step = 0; step < job->steps; step++) print_step(job, step);
    if (job->options->json)
        puts("}");
    else
        printf("%s (%s), %s, %s kernels, %ux%u, batch %u, %zu runs\nmedian %.3f ms, p99 %.3f ms, "
               "%.1f images/s\n",
               info->device, info->device_name, precision, info->kernels, info->width, info->height,
               info->batch, job->runs, spread.median, spread.p99, rate);
    if (job->steps && !job->options->json && floor_ms(&job->detector) > 0)
        printf("the layers' floors add up to %.3f ms\n", floor_ms(&job->detector));
}

static int run(bench_job *job) {
    CLI_TRY(cli_open_detector(job->options, job->options->with_transfers ? TRANSFERS_IN_FLIGHT : 1,
                              &job->detector));
    CLI_TRY(make_frames(job));
    CLI_TRY(measure(job));
    if (job->options->profile) CLI_TRY(profile(job));
    print_results(job);
    return EXIT_DONE;
}

int cli_bench(const cli_options *options) {
    bench_job job = {.options = options};
    int status = run(&job);
    cli_close_detector(&job.detector);
    besra_buffer_destroy(job.pixels);
    free(job.frames);
    free(job.times);
    free(job.step_times);
    return status;
}
