/* Merging the views of a frame, on detections that are made up. */
#include "compose/tile_fields.h"
#include "post/mask.h"
#include "support/check.h"

/* Three tiles in a row, which start at 0, 80 and 160, and then the whole picture. */
enum { WIDTH = 260, HEIGHT = 100, TILE = 100, WHOLE = 3, VIEW_COUNT, KEYPOINTS = 2 };

typedef struct {
    int view;
    besra_detection detection;
    float keypoints[KEYPOINTS][3];
    besra_oriented_box oriented;
} seen;

static besra_mask_window window_of(const besra_detection *box) {
    return (besra_mask_window){.x = (int64_t)box->x1,
                               .y = (int64_t)box->y1,
                               .width = (int64_t)(box->x2 - box->x1),
                               .height = (int64_t)(box->y2 - box->y1)};
}

/* Every view agrees on this pattern, which shows any shift. */
static bool is_in_pattern(int64_t x, int64_t y) { return (x * x + 3 * y) % 7 < 3; }

static void fill_row(besra_results *views, const seen *one, size_t row, int64_t *offset) {
    size_t view = (size_t)one->view;
    ((besra_detection *)besra_results_rows(views, view, BESRA_COLUMN_DETECTIONS))[row] =
        one->detection;
    if (views->columns[BESRA_FIELD_ORIENTED_BOXES].row.size)
        ((besra_oriented_box *)besra_results_rows(views, view, BESRA_FIELD_ORIENTED_BOXES))[row] =
            one->oriented;
    memcpy((char *)besra_results_rows(views, view, BESRA_FIELD_KEYPOINTS) +
               row * sizeof one->keypoints,
           one->keypoints, sizeof one->keypoints);
    besra_mask_window window = window_of(&one->detection);
    window.offset = *offset;
    *offset += besra_mask_size(window);
    ((besra_mask_window *)besra_results_rows(views, view, BESRA_FIELD_MASK_WINDOWS))[row] = window;
    uint8_t *bits = (uint8_t *)besra_results_array(views, view) + window.offset;
    memset(bits, 0, (size_t)besra_mask_size(window));
    for (int64_t y = 0; y < window.height; y++)
        for (int64_t x = 0; x < window.width; x++)
            bits[y * besra_mask_stride(window.width) + x / 8] |=
                (uint8_t)(is_in_pattern(window.x + x, window.y + y) << x % 8);
}

static besra_results merge(const seen *all, size_t count, float firm_score) {
    besra_results views = {0}, merged = {0};
    besra_results_clear(&views);
    besra_results_clear(&merged);
    views.columns[BESRA_FIELD_MASK_WINDOWS].row = besra_mask_window_format;
    views.columns[BESRA_FIELD_KEYPOINTS].row =
        (besra_row_format){.size = sizeof all->keypoints, .rank = 2, .dims = {KEYPOINTS, 3}};
    if (all->oriented.width > 0)
        views.columns[BESRA_FIELD_ORIENTED_BOXES].row.size = sizeof(besra_oriented_box);
    for (int view = 0; view < VIEW_COUNT; view++) {
        besra_frame_result frame = {
            .array = {.field = BESRA_FIELD_MASK_BITS, .rank = 1, .size = count * WIDTH * HEIGHT}};
        for (size_t i = 0; i < count; i++) frame.row_count += all[i].view == view;
        CHECK(besra_results_add_frame(&views, frame, &last_error));
        int64_t offset = 0;
        for (size_t i = 0, row = 0; i < count; i++)
            if (all[i].view == view) fill_row(&views, &all[i], row++, &offset);
    }
    besra_tile_rules rules = {
        .grid = {besra_tile_axis_of(0, WIDTH, TILE), besra_tile_axis_of(0, HEIGHT, TILE)},
        .score_threshold = 0.1f,
        .firm_score = firm_score};
    CHECK(besra_add_merged_frame(&views, &rules, &merged, &last_error));
    besra_results_release(&views);
    return merged;
}

/* The boxes are expected in that order, each with the pattern as its mask. */
static void expect(besra_results merged, const besra_detection *wanted, size_t count) {
    assert_int_equal(merged.row_count, count);
    assert_memory_equal(besra_results_rows(&merged, 0, BESRA_COLUMN_DETECTIONS), wanted,
                        count * sizeof *wanted);
    for (size_t i = 0; i < count; i++) {
        besra_mask mask;
        assert_true(besra_results_mask(&merged, 0, i, &mask));
        assert_true(mask.x == wanted[i].x1 && mask.x + mask.width == wanted[i].x2);
        for (size_t y = 0; y < mask.height; y++)
            for (size_t x = 0; x < 8 * mask.stride; x++)
                assert_int_equal(mask.bits[y * mask.stride + x / 8] >> x % 8 & 1,
                                 x < mask.width &&
                                     is_in_pattern((int64_t)(mask.x + x), (int64_t)(mask.y + y)));
    }
    besra_results_release(&merged);
}

static void an_object_in_an_overlap_is_found_once(void **state) {
    (void)state;
    const seen all[] = {{0, {84, 10, 96, 30, 0.6f}},
                        {1, {85, 10, 96, 31, 0.8f}},
                        {1, {85, 10, 96, 31, 0.7f, 1}},
                        {WHOLE, {83, 9, 97, 30, 0.3f}}};
    const besra_detection wanted[] = {all[1].detection, all[2].detection};
    expect(merge(all, BESRA_COUNT(all), 0), wanted, 2);
}

static void a_cut_box_gives_way_to_a_whole_one_but_keeps_its_score(void **state) {
    (void)state;
    const seen all[] = {{0, {88, 10, 100, 30, 0.9f}}, {1, {88, 10, 150, 30, 0.2f}}};
    expect(merge(all, 2, 0), &(besra_detection){88, 10, 150, 30, 0.9f}, 1);
    /* A box that is only there for a tracker changes nothing. */
    expect(merge(all, 2, 0.25f), &(besra_detection){88, 10, 100, 30, 0.45f}, 1);
}

static void a_box_that_nothing_completes_is_doubted(void **state) {
    (void)state;
    const seen all[] = {
        {0, {90, 10, 100, 30, 0.8f}}, {0, {90, 50, 100, 70, 0.15f}}, {2, {240, 0, 260, 100, 0.5f}}};
    const besra_detection wanted[] = {all[2].detection, {90, 10, 100, 30, 0.4f}};
    expect(merge(all, BESRA_COUNT(all), 0), wanted, 2);
}

static void parts_in_three_tiles_are_joined_with_their_masks_and_keypoints(void **state) {
    (void)state;
    const seen all[] = {{0, {7, 10, 100, 30, 0.7f}, {{20, 20, 1}, {99, 20, 0.4f}}},
                        {1, {80, 10, 180, 30, 0.9f}, {{81, 20, 1}, {179, 20, 0.5f}}},
                        {2, {160, 10, 251, 30, 0.6f}, {{161, 20, 1}, {240, 21, 0.9f}}}};
    besra_results merged = merge(all, BESRA_COUNT(all), 0);
    const float keypoints[KEYPOINTS][3] = {{20, 20, 1}, {240, 21, 0.9f}};
    assert_memory_equal(besra_results_rows(&merged, 0, BESRA_FIELD_KEYPOINTS), keypoints,
                        sizeof keypoints);
    expect(merged, &(besra_detection){7, 10, 251, 30, 0.9f}, 1);
}

static void parts_of_an_oriented_box_are_joined_along_it(void **state) {
    (void)state;
    const float angle = atan2f(3, 4);
    /* From (50, 20) for 60, and from (82, 44) for 50: a bar of 90 with its centre at (86, 47). */
    const seen all[] = {
        {0, {47, 16, 100, 60, 0.9f}, .oriented = {74, 38, 60, 10, angle}},
        {1, {80, 30, 125, 70, 0.8f}, .oriented = {102, 59, 10, 50, angle + BESRA_PI / 2}}};
    besra_results merged = merge(all, BESRA_COUNT(all), 0);
    assert_int_equal(merged.row_count, 1);
    const float *found = besra_results_rows(&merged, 0, BESRA_FIELD_ORIENTED_BOXES);
    const float wanted[] = {86, 47, 90, 10, angle};
    for (size_t i = 0; i < BESRA_COUNT(wanted); i++) assert_float_equal(found[i], wanted[i], 1e-3f);
    besra_results_release(&merged);
}

static void tiles_cover_any_size_and_overlap_by_a_fifth(void **state) {
    (void)state;
    for (int32_t size = 1; size < 900; size += 7) {
        besra_tile_axis axis = besra_tile_axis_of(13, size, TILE);
        assert_int_equal(besra_tile_start(&axis, 0), 13);
        assert_int_equal(besra_tile_start(&axis, axis.count - 1) + axis.tile_size, 13 + size);
        for (int32_t i = 0; i < axis.count; i++) {
            int32_t start = besra_tile_start(&axis, i), first, last;
            assert_true(i == 0 || start - besra_tile_start(&axis, i - 1) <= TILE * 4 / 5);
            besra_tiles_meeting(&axis, (float)start, (float)start + 0.5f, &first, &last);
            assert_in_range(i, first, last);
            float end = (float)(start + axis.tile_size);
            besra_tiles_meeting(&axis, end - 0.5f, end, &first, &last);
            assert_in_range(i, first, last);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_object_in_an_overlap_is_found_once),
        cmocka_unit_test(a_cut_box_gives_way_to_a_whole_one_but_keeps_its_score),
        cmocka_unit_test(a_box_that_nothing_completes_is_doubted),
        cmocka_unit_test(parts_in_three_tiles_are_joined_with_their_masks_and_keypoints),
        cmocka_unit_test(parts_of_an_oriented_box_are_joined_along_it),
        cmocka_unit_test(tiles_cover_any_size_and_overlap_by_a_fifth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
