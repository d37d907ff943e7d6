/* The confusion matrix. Of many classes, it shows those that are most often mixed up. */
#include <inttypes.h>
#include <math.h>

#include "base/portable.h"
#include "eval/report/parts.h"

/* The last two rows and columns are for the classes that are not shown, and for none. */
enum { MAX_SHOWN = 20, OTHERS = MAX_SHOWN, NONE, SIDE };

typedef struct {
    size_t category;
    uint64_t mixed_up, total;
} class_weight;

typedef struct {
    size_t categories[MAX_SHOWN], shown, present;
    uint64_t cells[SIDE][SIDE], row_sums[SIDE], column_sums[SIDE];
} matrix;

static int by_weight(const void *left, const void *right) {
    const class_weight *a = left, *b = right;
    if (a->mixed_up != b->mixed_up) return a->mixed_up > b->mixed_up ? -1 : 1;
    if (a->total != b->total) return a->total > b->total ? -1 : 1;
    return (a->category > b->category) - (a->category < b->category);
}

static int by_category(const void *left, const void *right) {
    const class_weight *a = left, *b = right;
    return (a->category > b->category) - (a->category < b->category);
}

static void choose_classes(const kit_page *p, class_weight *weights, matrix *m) {
    size_t count = p->dataset->category_count;
    for (size_t i = 0; i < count; i++) weights[i].category = i;
    for (size_t i = 0; i < p->scores->confusion_count; i++) {
        const kit_confusion *cell = &p->scores->confusion[i];
        const int32_t sides[] = {cell->labelled, cell->predicted};
        bool is_mix_up = sides[0] >= 0 && sides[1] >= 0 && sides[0] != sides[1];
        for (size_t side = 0; side < BESRA_COUNT(sides); side++) {
            if (sides[side] < 0) continue;
            weights[sides[side]].total += cell->count;
            if (is_mix_up) weights[sides[side]].mixed_up += cell->count;
        }
    }
    qsort(weights, count, sizeof *weights, by_weight);
    while (m->present < count && weights[m->present].total) m->present++;
    m->shown = BESRA_MIN(m->present, MAX_SHOWN);
    qsort(weights, m->shown, sizeof *weights, by_category);
    for (size_t i = 0; i < m->shown; i++) m->categories[i] = weights[i].category;
}

static size_t place_of(const matrix *m, int32_t category) {
    if (category < 0) return NONE;
    for (size_t i = 0; i < m->shown; i++)
        if (m->categories[i] == (size_t)category) return i;
    return OTHERS;
}

static void fill_cells(const kit_page *p, matrix *m) {
    for (size_t i = 0; i < p->scores->confusion_count; i++) {
        const kit_confusion *cell = &p->scores->confusion[i];
        size_t row = place_of(m, cell->labelled), column = place_of(m, cell->predicted);
        m->cells[row][column] += cell->count;
        m->row_sums[row] += cell->count;
        m->column_sums[column] += cell->count;
    }
}

static void put_heading(kit_page *p, const matrix *m, const char *markup, size_t place) {
    const char *none =
        kit_measures_objects(p->scores->measure) ? "(background)" : "(no such label)";
    const char *text = place == NONE ? none : "(other classes)";
    kit_put_text(p, markup, place < m->shown ? kit_page_label(p, m->categories[place]) : text);
}

static void put_cell(kit_page *p, const matrix *m, size_t row, size_t column) {
    uint64_t count = m->cells[row][column];
    if (!count) {
        fputs("<td>", p->out);
        return;
    }
    double share = (double)count / (double)m->row_sums[row];
    const char *colour = row == column ? "59,130,246" : "245,140,20";
    if (row == OTHERS && column == OTHERS) colour = "123,133,152"; /* Both right and wrong ones. */
    fprintf(p->out, "<td style='background:rgba(%s,%.2f)' title='%" PRIu64 "'>", colour,
            0.08 + 0.62 * sqrt(share), count);
    if (p->scores->measure == BESRA_MEASURE_CLASS_MAPS)
        fprintf(p->out, "%.1f", 100 * share);
    else
        fprintf(p->out, "%" PRIu64, count);
}

static bool has_column(const matrix *m, size_t column) {
    return column < m->shown || m->column_sums[column];
}

void kit_put_confusion(kit_page *p) {
    class_weight *weights = kit_page_alloc(p, p->dataset->category_count, sizeof *weights);
    if (!weights) return;
    matrix m = {0};
    choose_classes(p, weights, &m);
    fill_cells(p, &m);
    fputs(
        "<h3>Confusion matrix</h3><p>A row is what was labelled, and a column what was predicted.",
        p->out);
    if (p->scores->measure == BESRA_MEASURE_CLASS_MAPS)
        fputs(" A cell is a percentage of its row's pixels.", p->out);
    if (m.present > m.shown)
        fprintf(p->out, " Of %zu classes, these %zu are mixed up most often.", m.present, m.shown);
    fputs("</p><div class='matrix'><table><tr><th>", p->out);
    for (size_t column = 0; column < SIDE; column++) {
        if (!has_column(&m, column)) continue;
        put_heading(p, &m, "<th><span>", column);
        fputs("</span>", p->out);
    }
    for (size_t row = 0; row < SIDE; row++) {
        if (row >= m.shown && !m.row_sums[row]) continue;
        put_heading(p, &m, "\n<tr><th>", row);
        for (size_t column = 0; column < SIDE; column++)
            if (has_column(&m, column)) put_cell(p, &m, row, column);
    }
    fputs("</table></div>", p->out);
}
