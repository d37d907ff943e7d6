/* The CPU's resize and its threads. It writes in the current folder. */
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <time.h>

#include "base/cores.h"
#include "cpu/preprocess.h"
#include "support/check.h"

static uint32_t seed = 1;

static int32_t between(int32_t low, int32_t high) {
    seed = seed * 1664525 + 1013904223;
    return low + (int32_t)((seed >> 8) % (uint32_t)(high - low + 1));
}

static besra_frame_axis any_axis(int32_t network) {
    besra_frame_axis axis = {.size = between(1, network)};
    axis.start = between(0, network - axis.size);
    axis.source_size = between(0, 2) ? between(1, 3 * network) : axis.size;
    axis.ratio = (float)axis.source_size / (float)axis.size;
    axis.origin = between(0, 1) ? (axis.ratio - 1) / 2 : 0;
    return axis;
}

/* Dense pixels in one of the eight orientations. */
static void lay_out_pixels(besra_frame_job *frame, int32_t pixel_size, const uint8_t *pixels) {
    bool is_transposed = between(0, 1);
    besra_frame_axis *axes[] = {is_transposed ? &frame->y : &frame->x,
                                is_transposed ? &frame->x : &frame->y};
    axes[0]->stride = pixel_size;
    axes[1]->stride = pixel_size * axes[0]->source_size;
    frame->data = pixels;
    for (int i = 0; i < 2; i++) {
        if (between(0, 1)) continue;
        frame->data += (int64_t)(axes[i]->source_size - 1) * axes[i]->stride;
        axes[i]->stride = -axes[i]->stride;
    }
}

/* Its chroma is a picture of half the size, with two bytes a pixel. Returns memory to free. */
static uint8_t *add_chroma(besra_frame_job *frame) {
    frame->x.chroma_phase = between(0, 1);
    frame->y.chroma_phase = between(0, 1);
    besra_frame_job half = {.x.source_size = (frame->x.source_size + frame->x.chroma_phase + 1) / 2,
                            .y.source_size =
                                (frame->y.source_size + frame->y.chroma_phase + 1) / 2};
    size_t size = 2 * (size_t)half.x.source_size * (size_t)half.y.source_size;
    uint8_t *chroma = malloc(size);
    REQUIRE(chroma, "out of memory");
    for (size_t i = 0; i < size; i++) chroma[i] = (uint8_t)between(0, 255);
    lay_out_pixels(&half, 2, chroma);
    frame->chroma = half.data;
    frame->x.chroma_stride = half.x.stride;
    frame->y.chroma_stride = half.y.stride;
    frame->yuv = (besra_yuv_matrix){16, 1.164f, 1.793f, -0.213f, -0.533f, 2.112f};
    return chroma;
}

static void vectors_resize_as_the_definition_does(void **state) {
    (void)state;
    static const besra_pixel_format formats[] = {BESRA_PIXELS_RGB, BESRA_PIXELS_BGR,
                                                 BESRA_PIXELS_RGBA, BESRA_PIXELS_BGRA,
                                                 BESRA_PIXELS_NV12};
    static const int32_t pixel_sizes[] = {3, 3, 4, 4, 1};
    enum { WIDTH = 600, HEIGHT = 19 };
    static float found[HEIGHT][WIDTH][4];
    besra_threads *threads;
    CHECK(besra_threads_create(2, &threads, &last_error));
    for (int round = 0; round < 200; round++) {
        besra_frame_job frame = {
            .x = any_axis(WIDTH), .y = any_axis(HEIGHT), .format = formats[round % 5]};
        besra_normaliser rule = {{0.1f, 0.2f, 0.3f}, {-1, 2, 3},    {114, 50, 7},  between(0, 1),
                                 !between(0, 7),     between(0, 1), !between(0, 3)};
        if (rule.averages) rule.filter = between(BESRA_FILTER_TRIANGLE, BESRA_FILTER_CUBIC);
        int32_t pixel_size = pixel_sizes[round % 5];
        size_t size =
            (size_t)pixel_size * (size_t)frame.x.source_size * (size_t)frame.y.source_size;
        uint8_t *pixels = malloc(size);
        REQUIRE(pixels, "out of memory");
        lay_out_pixels(&frame, pixel_size, pixels);
        for (size_t i = 0; i < size; i++) pixels[i] = (uint8_t)between(0, 255);
        uint8_t *chroma = frame.format == BESRA_PIXELS_NV12 ? add_chroma(&frame) : NULL;
        memset(found, 0xff, sizeof found);
        besra_cpu_preprocess(threads, &frame, &rule, (besra_map){found, 1, HEIGHT, WIDTH, 3, 4});
        for (int i = 0; i < HEIGHT * WIDTH; i++) {
            besra_colour want = besra_frame_input(&frame, &rule, i % WIDTH, i / WIDTH);
            const float *got = found[i / WIDTH][i % WIDTH];
            REQUIRE(got[0] == want.r && got[1] == want.g && got[2] == want.b && got[3] == 0,
                    "round %d, pixel %d", round, i);
        }
        free(chroma);
        free(pixels);
    }
    besra_threads_destroy(threads);
}

static void count_task(const void *counts, int64_t task, int worker) {
    (void)worker;
    atomic_fetch_add((atomic_int *)counts + task, 1);
}

static void each_task_runs_once_and_then_threads_sleep(void **state) {
    (void)state;
    besra_threads *threads;
    CHECK(besra_threads_create(5, &threads, &last_error));
    for (int round = 0; round < 2000; round++) {
        atomic_int counts[40] = {0};
        besra_threads_run(threads, round % 40, count_task, counts);
        for (int i = 0; i < 40; i++) assert_int_equal(counts[i], i < round % 40);
    }
    const struct timespec pause = {0, 200L * 1000 * 1000};
    nanosleep(&pause, NULL);
    clock_t before = clock();
    nanosleep(&pause, NULL);
    assert_true(clock() - before < CLOCKS_PER_SEC / 20);
    besra_threads_destroy(threads);
}

static void write_text(const char *path, const char *text) {
    FILE *file = fopen(path, "we");
    REQUIRE(file && fputs(text, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

static void cores_follow_quotas_and_affinity(void **state) {
    (void)state;
    const char *folders[] = {"groups", "groups/slice", "groups/slice/job", "groups/cpu"};
    for (size_t i = 0; i < BESRA_COUNT(folders); i++) mkdir(folders[i], 0700);
    write_text("unified", "0::/slice/job\n"),
        write_text("old", "5:memory:/a\n4:cpu,cpuacct:/docker/1\n");
    write_text("groups/slice/job/cpu.max", "max 100000\n");
    assert_int_equal(besra_quota_cores("unified", "groups"), INT_MAX);
    write_text("groups/cpu.max", "800000 100000\n");
    assert_int_equal(besra_quota_cores("unified", "groups"), 8);
    write_text("groups/slice/cpu.max", "250000 100000\n");
    assert_int_equal(besra_quota_cores("unified", "groups"), 3);
    write_text("groups/cpu/cpu.cfs_quota_us", "200000\n"),
        write_text("groups/cpu/cpu.cfs_period_us", "100000\n");
    assert_int_equal(besra_quota_cores("old", "groups"), 2);

    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(besra_available_cores(), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vectors_resize_as_the_definition_does),
        cmocka_unit_test(each_task_runs_once_and_then_threads_sleep),
        cmocka_unit_test(cores_follow_quotas_and_affinity),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
