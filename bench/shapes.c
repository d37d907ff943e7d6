/* What a new picture shape, and a new threshold, add to a call.
 *
 *     shapes MODEL DEVICE COUNT
 *
 * It detects in pictures of COUNT shapes, twice each. The first call less the second is the cost of
 * the shape. Memory is the process's resident size, at the middle and at the end. */
#include <besra/besra.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"

enum { SHORT_SIDE = 800, LONGER_BY = 533, SCATTER = 211, THRESHOLD_CHANGES = 100 };

static besra_error error;

static void check(besra_status status) {
    if (status == BESRA_OK) return;
    fprintf(stderr, "shapes: %s\n", error.message);
    exit(1);
}

static double resident_megabytes(void) {
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file) return 0;
    char *second = fgets(line, sizeof line, file);
    fclose(file);
    if (!second) return 0;
    strtol(line, &second, 10);
    return strtod(second, NULL) * (double)sysconf(_SC_PAGESIZE) / 1e6;
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

static void report(const char *what, double *times, size_t count) {
    qsort(times, count, sizeof *times, ascending);
    printf("%-24s median %.4f ms, 95th percentile %.4f ms, most %.4f ms\n", what, times[count / 2],
           times[count * 95 / 100], times[count - 1]);
}

/* Wide and tall in turn, in a scattered order. */
static besra_frame frame_of_shape(size_t number) {
    static uint8_t pixels[SHORT_SIDE * (SHORT_SIDE + LONGER_BY) * 3];
    uint32_t long_side = SHORT_SIDE + 1 + (uint32_t)(number / 2 * SCATTER % LONGER_BY);
    return (besra_frame){.struct_size = sizeof(besra_frame),
                         .width = number % 2 ? SHORT_SIDE : long_side,
                         .height = number % 2 ? long_side : SHORT_SIDE,
                         .data = pixels,
                         .size = sizeof pixels};
}

static double time_call(besra_engine *engine, besra_frame frame, besra_results *results) {
    double start = besra_clock_ms();
    check(besra_engine_detect(engine, &frame, 1, results, &error));
    return besra_clock_ms() - start;
}

static void time_thresholds(besra_engine *engine) {
    double times[THRESHOLD_CHANGES];
    besra_detect_options options;
    besra_detect_options_init(&options, sizeof options);
    for (int i = 0; i < THRESHOLD_CHANGES; i++) {
        options.score_threshold = i % 2 ? 0.4f : 0.6f;
        double start = besra_clock_ms();
        check(besra_engine_set_detect_options(engine, &options, &error));
        times[i] = besra_clock_ms() - start;
    }
    report("a new threshold", times, THRESHOLD_CHANGES);
}

int main(int argc, char **argv) {
    size_t count = argc == 4 ? strtoul(argv[3], NULL, 10) : 0;
    double *times = count ? calloc(2 * count, sizeof *times) : NULL;
    if (!times) {
        fputs("usage: shapes MODEL DEVICE COUNT\n", stderr);
        return 2;
    }
    double *added = times + count;
    besra_model *model;
    besra_engine *engine;
    besra_results *results;
    check(besra_model_load(argv[1], NULL, &model, &error));
    check(besra_engine_create(model, argv[2], NULL, &engine, &error));
    check(besra_results_create(&results, &error));
    time_thresholds(engine);
    double halfway = 0;
    for (size_t i = 0; i < count; i++) {
        double first = time_call(engine, frame_of_shape(i), results);
        times[i] = time_call(engine, frame_of_shape(i), results);
        added[i] = first - times[i];
        if (i == count / 2) halfway = resident_megabytes();
    }
    report("a picture", times, count);
    report("added by a new shape", added, count);
    printf("memory                   %.0f MB halfway, %.0f MB at the end\n", halfway,
           resident_megabytes());
    besra_results_destroy(results);
    besra_engine_destroy(engine);
    besra_model_destroy(model);
    free(times);
    return 0;
}
