/* The calibration file, which goes in the working folder, and the measure of agreement. */
#include <besra/agreement.h>
#include <glob.h>
#include <unistd.h>

#include "base/text.h"
#include "engine/results.h"
#include "int8/calibration.h"
#include "support/check.h"

static besra_int8_layer layers[] = {
    {.name = "/model.0/conv 100%",
     .input = {{0.016855314f}, {0.01f, -128}},
     .is_int8 = {true, true}},
    {.name = "caf\xe9\n", .input = {{3e-9f}, {1, 127}}},
    {.name = "", .input = {{1}, {2}}, .is_int8 = {false, true}},
    {.name = "1 2", .input = {{1}, {2}}, .is_int8 = {true, false}},
};
static const besra_calibration written = {.model_name = "a b.cfg",
                                          .pixels = "rgb mean 0,0,0 std 255,255,255",
                                          .weights_hash = 0x083383906f051e06,
                                          .layers = layers,
                                          .layer_count = BESRA_COUNT(layers)};

static besra_status write_to(const char *path) {
    return besra_calibration_write(path, &written, &(besra_calibration_info){0}, &last_error);
}

static void any_name_and_scale_is_read_back(void **state) {
    (void)state;
    besra_calibration read;
    CHECK(write_to("model.int8"));
    CHECK(write_to("model.int8"));
    CHECK(besra_calibration_read("model.int8", &read, &last_error));
    assert_string_equal(read.model_name, written.model_name);
    assert_string_equal(read.pixels, written.pixels);
    assert_true(read.weights_hash == written.weights_hash);
    assert_int_equal(read.layer_count, written.layer_count);
    for (int i = 0; i < read.layer_count; i++) {
        assert_string_equal(read.layers[i].name, layers[i].name);
        assert_memory_equal(read.layers[i].input, layers[i].input, sizeof layers[i].input);
        assert_memory_equal(read.layers[i].is_int8, layers[i].is_int8, sizeof layers[i].is_int8);
    }
    besra_region_free(&read.region);
    glob_t drafts;
    assert_int_equal(glob(".*.part", 0, NULL, &drafts), GLOB_NOMATCH);
    globfree(&drafts);
}

static void no_other_kind_of_file_is_replaced(void **state) {
    (void)state;
    FILE *file = fopen("model.cfg", "we");
    REQUIRE(file && fputs("[net]\n", file) >= 0 && fclose(file) == 0, "cannot write model.cfg");
    assert_int_equal(symlink("model.cfg", "link"), 0);
    assert_int_equal(write_to("model.cfg"), BESRA_ERR_IO);
    assert_non_null(strstr(last_error.message, "model.cfg: exists, and is not a calibration"));
    assert_int_equal(write_to("link"), BESRA_ERR_IO);

    besra_region region = {0};
    char *text;
    CHECK(besra_text_read(&region, "link", &text, &last_error));
    assert_string_equal(text, "[net]\n");
    besra_region_free(&region);
}

static besra_detection box(float left, float width, float score, int class_id) {
    return (besra_detection){
        .x1 = left, .x2 = left + width, .y2 = 10, .score = score, .class_id = class_id};
}

static besra_results results_of(const besra_detection *boxes, besra_frame_result *frame) {
    besra_results results = {.frames = frame, .frame_count = 1, .row_count = frame->row_count};
    results.columns[BESRA_COLUMN_DETECTIONS] =
        (besra_result_column){.row.size = sizeof *boxes, .data = (char *)boxes};
    return results;
}

static void agreement_is_as_the_manual_defines_it(void **state) {
    (void)state;
    const besra_detection expected[] = {box(0, 10, 0.9f, 0), box(20, 10, 0.5f, 0),
                                        box(40, 10, 0.12f, 0), box(60, 10, 0.05f, 0)};
    /* An IoU of 0.8; another class; a partner under the floor; a lone box under it. */
    const besra_detection found[] = {box(0, 8, 0.7f, 0), box(20, 10, 0.4f, 1),
                                     box(40, 10, 0.08f, 0), box(80, 10, 0.05f, 0)};
    besra_agreement agreement = {0};
    besra_frame_result frame = {.row_count = 4};
    besra_results ours = results_of(expected, &frame), theirs = results_of(found, &frame);
    assert_int_equal(besra_agreement_add(&agreement, &ours, 0, &theirs, 0, 0.1f, NULL), BESRA_OK);
    assert_float_equal(agreement.shared, (0.8 * 0.7 + 0.08), 1e-6);
    assert_float_equal(agreement.total, (0.9 + 0.5 + 0.4 + 0.12), 1e-6);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_name_and_scale_is_read_back),
        cmocka_unit_test(no_other_kind_of_file_is_replaced),
        cmocka_unit_test(agreement_is_as_the_manual_defines_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
