/* The share of pictures that libjpeg keeps from nvJPEG. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "pipeline/share.h"
#include "support/check.h"

enum { PATH_COUNT = 10000, FILE_BYTES = 210000 }; /* A core decodes such a file in 10 ms. */

static int count_for_cpu(double core_seconds) {
    int count = 0;
    for (int i = 0; i < PATH_COUNT; i++) {
        char path[32];
        snprintf(path, sizeof path, "photos/%06d.jpg", i);
        count += pipeline_suits_cpu(path, FILE_BYTES, core_seconds);
    }
    return count;
}

static void test_the_share_follows_the_pace(void **state) {
    (void)state;
    assert_int_equal(count_for_cpu(0.004), 0);
    assert_in_range(count_for_cpu(0.0051), 2800, 3200);
    assert_in_range(count_for_cpu(0.0086), 7800, 8200);
    assert_int_equal(count_for_cpu(0.02), PATH_COUNT);
}

static double pace_of(const char *size) {
    char cfg[256];
    int length = snprintf(cfg, sizeof cfg,
                          "[net]\nwidth=%s\nheight=%s\nchannels=3\n"
                          "[convolutional]\nfilters=6\nsize=3\npad=1\nactivation=linear\n"
                          "[yolo]\nclasses=1\nnum=1\nanchors=8,8\n",
                          size, size);
    besra_model_options options;
    besra_model_options_init(&options, sizeof options);
    options.random_weights = true;
    besra_model *model;
    besra_engine *engine;
    besra_results *results;
    assert_int_equal(besra_model_load_memory(cfg, (size_t)length, &options, &model, NULL), 0);
    assert_int_equal(besra_engine_create(model, "auto", NULL, &engine, NULL), 0);
    assert_int_equal(besra_results_create(&results, NULL), 0);
    double pace = pipeline_engine_pace(engine, results);
    besra_results_destroy(results);
    besra_engine_destroy(engine);
    besra_model_destroy(model);
    return pace;
}

static void test_a_networks_pace_is_measured_once(void **state) {
    (void)state;
    char cache[] = "/tmp/besra-pace-XXXXXX", path[64];
    assert_non_null(mkdtemp(cache));
    setenv("BESRA_CACHE", cache, 1);
    double small = pace_of("32"), large = pace_of("64");
    assert_true(small > 0 && large > 0);
    assert_true(pace_of("32") == small && pace_of("64") == large);

    snprintf(path, sizeof path, "%s/tuning/pace-*", cache);
    glob_t records;
    assert_int_equal(glob(path, 0, NULL, &records), 0);
    assert_int_equal(records.gl_pathc, 2);
    for (size_t i = 0; i < records.gl_pathc; i++) unlink(records.gl_pathv[i]);
    globfree(&records);
    snprintf(path, sizeof path, "%s/tuning", cache);
    rmdir(path);
    rmdir(cache);
}

static void test_without_a_cache_the_pace_is_still_repeatable(void **state) {
    (void)state;
    setenv("BESRA_CACHE", "/dev/null/cache", 1);
    double first = pace_of("32");
    assert_true(pace_of("32") == first);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_share_follows_the_pace),
        cmocka_unit_test(test_a_networks_pace_is_measured_once),
        cmocka_unit_test(test_without_a_cache_the_pace_is_still_repeatable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
