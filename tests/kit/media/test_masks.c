/* Masks as COCO's RLE and as polygons, against their pixels. */
#include <besra/kit/formats.h>
#include <stdlib.h>
#include <string.h>

#include "media/results/mask.h"
#include "support/check.h"

enum { WIDTH = 70, HEIGHT = 23, STRIDE = 12, TRIALS = 300 };

static uint32_t next_random(uint32_t *seed, uint32_t limit) {
    *seed = *seed * 1664525 + 1013904223;
    return (*seed >> 8) % limit;
}

/* From empty to full, in blocks of several sizes. A third of the windows are the whole picture. */
static besra_mask random_mask(uint32_t trial, uint8_t bits[HEIGHT * STRIDE]) {
    uint32_t seed = trial, block = 1 + trial % 5, density = trial % 11;
    besra_mask mask = {.bits = bits, .stride = STRIDE, .width = WIDTH, .height = HEIGHT};
    if (trial % 3) {
        mask.x = next_random(&seed, WIDTH);
        mask.y = next_random(&seed, HEIGHT);
        mask.width = next_random(&seed, WIDTH - mask.x + 1);
        mask.height = next_random(&seed, HEIGHT - mask.y + 1);
    }
    memset(bits, 0, (size_t)HEIGHT * STRIDE);
    for (uint32_t y = 0; y < mask.height; y++) {
        for (uint32_t x = 0; x < mask.width; x++) {
            uint32_t cell = seed + (x + y * (trial % 2)) / block * 7919 + y / block * 104729;
            cell *= cell;
            if (next_random(&cell, 10) < density) bits[y * STRIDE + x / 8] |= (uint8_t)(1 << x % 8);
        }
    }
    return mask;
}

static bool has_pixel(const besra_mask *mask, int64_t x, int64_t y) {
    return media_mask_has(mask, x - mask->x, y - mask->y);
}

static int64_t read_number(const char **text) {
    int64_t number = 0, scale = 1;
    for (int code = 32; code & 32; scale *= 32) {
        code = *(*text)++ - 48;
        number += (code & 31) * scale;
        if (!(code & 32) && code & 16) number -= 32 * scale;
    }
    return number;
}

static void test_runs_give_the_pixels_back(void **state) {
    (void)state;
    for (uint32_t trial = 0; trial < TRIALS; trial++) {
        uint8_t bits[HEIGHT * STRIDE];
        besra_mask mask = random_mask(trial, bits);
        char *counts;
        assert_int_equal(besra_mask_encode(&mask, WIDTH, HEIGHT, &counts, NULL), BESRA_OK);
        int64_t position = 0, earlier[2] = {0};
        int index = 0;
        for (const char *at = counts; *at; index++) {
            int64_t run = read_number(&at) + (index > 2 ? earlier[index % 2] : 0);
            earlier[index % 2] = run;
            assert_true(run > 0 || index == 0);
            for (; run > 0; run--, position++)
                assert_int_equal(has_pixel(&mask, position / HEIGHT, position % HEIGHT), index % 2);
        }
        assert_int_equal(position, WIDTH * HEIGHT);
        free(counts);
    }
}

/* Its 2^40 pixels could not be visited. */
static void test_runs_cost_only_the_window(void **state) {
    (void)state;
    const uint8_t bits[4] = {1};
    besra_mask mask = {.bits = bits, .stride = 4, .x = 1, .y = 2, .width = 1, .height = 1};
    char *counts;
    assert_int_equal(besra_mask_encode(&mask, 1 << 20, 1 << 20, &counts, NULL), BESRA_OK);
    const char *at = counts;
    assert_int_equal(read_number(&at), (1 << 20) + 2);
    assert_int_equal(read_number(&at), 1);
    assert_int_equal(read_number(&at), ((int64_t)1 << 40) - (1 << 20) - 3);
    free(counts);
    assert_int_equal(besra_mask_encode(&mask, 1, 3, &counts, NULL), BESRA_ERR_ARGUMENT);
}

/* By the even-odd rule. The point is just off the centre, through which a bridge may pass. */
static bool holds(const media_polygon *polygon, int column, int row) {
    double x = column + 0.50013, y = row + 0.50007;
    bool is_inside = false;
    for (size_t i = 0; i < polygon->count; i++) {
        media_point a = polygon->points[i], b = polygon->points[(i + 1) % polygon->count];
        if ((a.y < y) != (b.y < y) && x < a.x + (y - a.y) * (b.x - a.x) / (b.y - a.y))
            is_inside = !is_inside;
    }
    return is_inside;
}

static void test_a_polygon_holds_just_the_pixels(void **state) {
    (void)state;
    for (uint32_t trial = 0; trial < TRIALS / 3; trial++) {
        uint8_t bits[HEIGHT * STRIDE];
        besra_mask mask = random_mask(trial, bits);
        media_polygon polygon;
        assert_int_equal(media_mask_polygon(&mask, &polygon, NULL), BESRA_OK);
        uint64_t area = 0;
        for (int y = 0; y < HEIGHT; y++) {
            for (int x = 0; x < WIDTH; x++) {
                assert_int_equal(holds(&polygon, x, y), has_pixel(&mask, x, y));
                area += has_pixel(&mask, x, y);
            }
        }
        assert_int_equal(media_mask_area(&mask), area);
        if (area == (uint64_t)WIDTH * HEIGHT) assert_in_range(polygon.count, 4, 9);
        free(polygon.points);
    }
}

/* The runs are 13, 1 and 6. The first would be `=`, which a spreadsheet runs. */
static void test_csv_spells_a_first_run_of_13_otherwise(void **state) {
    (void)state;
    besra_record record = {.struct_size = sizeof record,
                           .detections = &(besra_detection){.x2 = 1, .y2 = 20, .score = 1},
                           .count = 1,
                           .width = 1,
                           .height = 20,
                           .mask_windows = (const int64_t[]){0, 13, 1, 1, 0},
                           .mask_bits = (const uint8_t[8]){0xff},
                           .mask_bytes = 8};
    char *text;
    assert_int_equal(besra_record_format(&record, BESRA_FORMAT_CSV, &text, NULL), BESRA_OK);
    assert_non_null(strstr(text, "\"]016\""));
    free(text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_runs_give_the_pixels_back),
        cmocka_unit_test(test_runs_cost_only_the_window),
        cmocka_unit_test(test_a_polygon_holds_just_the_pixels),
        cmocka_unit_test(test_csv_spells_a_first_run_of_13_otherwise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
