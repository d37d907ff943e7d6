/* The tracker's search and assignment, against trying everything. */
#include <stdlib.h>

#include "support/check.h"
#include "track/assignment.h"

enum { MOST_ROWS = 7, MOST_COLUMNS = 6, ROUNDS = 2000, BOXES = 1500 };

static float best_sum(const besra_assignment_row *rows, size_t count, unsigned taken) {
    if (!count) return 0;
    float best = best_sum(rows + 1, count - 1, taken);
    for (int i = 0; i < rows->choice_count; i++) {
        unsigned bit = 1u << rows->columns[i];
        if (!(taken & bit))
            best = fmaxf(best, rows->gains[i] + best_sum(rows + 1, count - 1, taken | bit));
    }
    return best;
}

/* Gains are small integers, so sums are exact and ties are common. */
static void the_sum_is_the_greatest(void **state) {
    (void)state;
    unsigned seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        besra_assignment_row rows[MOST_ROWS] = {0};
        besra_assignment_column columns[MOST_COLUMNS];
        size_t count = 1 + (size_t)rand_r(&seed) % MOST_ROWS;
        for (besra_assignment_row *row = rows; row < rows + count; row++)
            for (int column = 0; column < MOST_COLUMNS; column++) {
                if (rand_r(&seed) % 2) continue;
                row->columns[row->choice_count] = column;
                row->gains[row->choice_count++] = (float)(1 + rand_r(&seed) % 20);
            }
        besra_assign(rows, count, columns, MOST_COLUMNS);
        float sum = 0;
        for (size_t row = 0; row < count; row++)
            for (int i = 0; i < rows[row].choice_count; i++) {
                bool is_chosen = rows[row].columns[i] == rows[row].column;
                assert_true(is_chosen == (columns[rows[row].columns[i]].row == (int32_t)row));
                if (is_chosen) sum += rows[row].gains[i];
            }
        assert_true(sum == best_sum(rows, count, 0));
    }
}

static float squared_distance(besra_box a, besra_box b) {
    besra_box d = besra_box_of(a.x1 - b.x1, a.y1 - b.y1, a.x2 - b.x2, a.y2 - b.y2);
    return d.x1 * d.x1 + d.y1 * d.y1 + d.x2 * d.x2 + d.y2 * d.y2;
}

static void the_nearest_are_found(void **state) {
    (void)state;
    static besra_box boxes[BOXES];
    static besra_tree_node nodes[BOXES];
    unsigned seed = 2;
    for (int i = 0; i < BOXES; i++) {
        float x = (float)(rand_r(&seed) % 1000), y = (float)(rand_r(&seed) % 1000);
        float side = (float)(4 << rand_r(&seed) % 7);
        boxes[i] = besra_box_of(x, y, x + side, y + side);
        nodes[i] = besra_tree_node_of(boxes[i], i);
    }
    besra_tree_build(nodes, BOXES);
    for (int i = 0; i < BOXES; i++) {
        int32_t found[BESRA_MAX_NEIGHBOURS];
        float reach = boxes[i].x2 - boxes[i].x1;
        int count = besra_tree_find(nodes, BOXES, boxes[i], reach, found);
        bool is_full = count == BESRA_MAX_NEIGHBOURS;
        float limit = is_full ? squared_distance(boxes[i], boxes[found[count - 1]]) : reach * reach;
        for (int j = 0; j < BOXES; j++) count -= squared_distance(boxes[i], boxes[j]) < limit;
        for (int j = 0; is_full && j < BESRA_MAX_NEIGHBOURS; j++)
            count -= squared_distance(boxes[i], boxes[found[j]]) == limit;
        assert_int_equal(count, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_sum_is_the_greatest),
                                       cmocka_unit_test(the_nearest_are_found)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
