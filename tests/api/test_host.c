/* The library as a guest in somebody's program: threads, locales, and memory. The argument is the
 * device. The linker routes the library's allocations through the counters here. */
#include <locale.h>
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#include "support/check.h"

static const char *device = "cpu";
static long allocations, failing_allocation = -1;

static bool may_allocate(void) {
    return __atomic_fetch_add(&allocations, 1, __ATOMIC_RELAXED) != failing_allocation;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void *__real_malloc(size_t size), *__real_calloc(size_t count, size_t size),
    *__real_realloc(void *data, size_t size), *__real_aligned_alloc(size_t alignment, size_t size);
int __real_posix_memalign(void **out, size_t alignment, size_t size);
void *__wrap_malloc(size_t size) { return may_allocate() ? __real_malloc(size) : NULL; }
void *__wrap_calloc(size_t count, size_t size) {
    return may_allocate() ? __real_calloc(count, size) : NULL;
}
void *__wrap_realloc(void *data, size_t size) {
    return may_allocate() ? __real_realloc(data, size) : NULL;
}
void *__wrap_aligned_alloc(size_t alignment, size_t size) {
    return may_allocate() ? __real_aligned_alloc(alignment, size) : NULL;
}
int __wrap_posix_memalign(void **out, size_t alignment, size_t size) {
    return may_allocate() ? __real_posix_memalign(out, alignment, size) : 1;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static const char cfg[] =
    "[net]\nwidth=16\nheight=16\nchannels=3\n"
    "[convolutional]\nbatch_normalize=1\nfilters=8\nsize=3\nstride=4\npad=1\nactivation=leaky\n"
    "[convolutional]\nfilters=7\nsize=1\nactivation=linear\n"
    "[yolo]\nmask=0\nanchors=2.5,3.25\nclasses=2\nnum=1\nscale_x_y=1.25\n";

typedef struct {
    besra_model *model;
    besra_engine *engine;
    besra_results *results;
    besra_status status;
    besra_detection best;
    size_t count;
} detector;

static void *open_detector(void *argument) {
    detector *d = argument;
    besra_model_options options = {
        .struct_size = sizeof options, .random_weights = 1, .names = "a\nb"};
    besra_engine_options engine = {
        .struct_size = sizeof engine, .batch = 1, .in_flight = 1, .threads = 2};
    d->status = besra_model_load_memory(cfg, sizeof cfg - 1, &options, &d->model, NULL);
    if (!d->status) d->status = besra_engine_create(d->model, device, &engine, &d->engine, NULL);
    if (!d->status) d->status = besra_results_create(&d->results, NULL);
    return NULL;
}

static void *detect(void *argument) {
    detector *d = argument;
    uint8_t pixels[20 * 12 * 3];
    for (size_t i = 0; i < sizeof pixels; i++) pixels[i] = (uint8_t)(i * i / 7);
    besra_frame frame = {sizeof frame, BESRA_PIXELS_RGB, 20, 12, pixels, sizeof pixels};
    if (!d->status) d->status = besra_engine_detect(d->engine, &frame, 1, d->results, NULL);
    const besra_detection *found =
        d->status ? NULL : besra_results_detections(d->results, 0, &d->count);
    if (found && d->count) d->best = found[0];
    return NULL;
}

static void *close_detector(void *argument) {
    detector *d = argument;
    besra_results_destroy(d->results);
    besra_engine_destroy(d->engine);
    besra_model_destroy(d->model);
    return NULL;
}

static void *whole_life(void *argument) {
    open_detector(argument);
    for (int i = 0; i < 3; i++) detect(argument);
    return close_detector(argument);
}

static void assert_usual_result(const detector *found) {
    static detector usual;
    if (!usual.count) whole_life(&usual);
    assert_int_equal(found->status, BESRA_OK);
    assert_true(usual.count > 0);
    assert_int_equal(found->count, usual.count);
    assert_memory_equal(&found->best, &usual.best, sizeof usual.best);
}

static void each_stage_on_its_own_thread(void **state) {
    (void)state;
    detector d = {0};
    void *(*stages[])(void *) = {open_detector, detect, close_detector};
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, stages[i], &d), 0);
        pthread_join(thread, NULL);
    }
    assert_usual_result(&d);
}

static void several_models_at_once(void **state) {
    (void)state;
    detector detectors[4] = {0};
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, whole_life, &detectors[i]), 0);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 4; i++) assert_usual_result(&detectors[i]);
}

/* The caller provides the locale, through LOCPATH. */
static void a_locale_with_decimal_commas(void **state) {
    (void)state;
    if (!setlocale(LC_ALL, "de_DE.UTF-8")) skip();
    detector d = {0};
    whole_life(&d);
    assert_string_equal(localeconv()->decimal_point, ",");
    setlocale(LC_ALL, "C");
    assert_usual_result(&d);
}

static void frames_allocate_nothing(void **state) {
    (void)state;
    detector d = {0};
    open_detector(&d);
    for (int i = 0; i < 100; i++) detect(&d);
    long before = allocations;
    size_t held = mallinfo2().uordblks;
    for (int i = 0; i < 100000; i++) detect(&d);
    assert_int_equal(allocations, before);
    assert_in_range(mallinfo2().uordblks, 0, held + 65536);
    close_detector(&d);
    assert_usual_result(&d);
}

static void opening_and_closing_leaves_nothing(void **state) {
    (void)state;
    besra_buffer *keeps_the_context;
    CHECK(besra_buffer_create(device, BESRA_MEMORY_DEVICE, 1, &keeps_the_context, &last_error));
    size_t held = 0;
    for (int i = 0; i < 1020; i++) {
        if (i == 20) held = mallinfo2().uordblks;
        detector d = {0};
        whole_life(&d);
        assert_usual_result(&d);
    }
    assert_in_range(mallinfo2().uordblks, 0, held + (strcmp(device, "cpu") == 0 ? 4096 : 1 << 20));
    besra_buffer_destroy(keeps_the_context);
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    besra_buffer *keeps_the_context;
    CHECK(besra_buffer_create(device, BESRA_MEMORY_DEVICE, 1, &keeps_the_context, &last_error));
    int refusals = 0;
    for (long failing = 0, reached = 1; reached; failing++) {
        detector d = {0};
        allocations = 0;
        failing_allocation = failing;
        whole_life(&d);
        failing_allocation = -1;
        reached = allocations > failing;
        refusals += d.status == BESRA_ERR_MEMORY;
        if (d.status != BESRA_ERR_MEMORY) assert_usual_result(&d);
    }
    assert_true(refusals > 5);
    besra_buffer_destroy(keeps_the_context);
}

int main(int argc, char **argv) {
    if (argc > 1) device = argv[1];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_stage_on_its_own_thread),
        cmocka_unit_test(several_models_at_once),
        cmocka_unit_test(a_locale_with_decimal_commas),
        cmocka_unit_test(frames_allocate_nothing),
        cmocka_unit_test(opening_and_closing_leaves_nothing),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
