#include "track/assignment.h"

enum { MOST_DISPLACED = 64 };

/* Dijkstra's search for the cheapest way to bring in one row. A path ends at a free column, or with
 * a row that stays alone. A column's loss is what the sum loses by the path to it, plus its price.
 */
typedef struct {
    besra_assignment_row *rows;
    besra_assignment_column *columns;
    int32_t start;
    int32_t reached[(MOST_DISPLACED + 1) * BESRA_MAX_NEIGHBOURS]; /* The settled ones first. */
    int reached_count, settled_count;
    int32_t lone_row;
    float lone_loss;
} search;

/* `loss` is that of the path which leaves this row alone. */
static void reach_from(search *s, int32_t row_index, float loss) {
    if (loss < s->lone_loss) {
        s->lone_loss = loss;
        s->lone_row = row_index;
    }
    const besra_assignment_row *row = &s->rows[row_index];
    for (int i = 0; i < row->choice_count; i++) {
        besra_assignment_column *column = &s->columns[row->columns[i]];
        float through = loss - row->gains[i] + column->price;
        if (column->search != s->start) {
            column->search = s->start;
            column->is_settled = false;
            s->reached[s->reached_count++] = row->columns[i];
        } else if (column->is_settled || through >= column->loss) {
            continue;
        }
        column->loss = through;
        column->reached_from = row_index;
    }
}

/* The open column of least loss, unless a lone row is cheaper. */
static int32_t settle_next(search *s) {
    int best = -1;
    float least = s->lone_loss;
    for (int i = s->settled_count; i < s->reached_count; i++) {
        float loss = s->columns[s->reached[i]].loss;
        if (loss >= least) continue;
        least = loss;
        best = i;
    }
    if (best < 0 || s->settled_count == MOST_DISPLACED) return BESRA_UNPAIRED;
    int32_t column = s->reached[best];
    s->reached[best] = s->reached[s->settled_count];
    s->reached[s->settled_count++] = column;
    s->columns[column].is_settled = true;
    return column;
}

static float own_gain(const besra_assignment_row *row) {
    int choice = 0;
    while (row->columns[choice] != row->column) choice++;
    return row->gains[choice];
}

static void bring_in(search *s, int32_t start) {
    s->start = start;
    s->reached_count = 0;
    s->settled_count = 0;
    s->lone_loss = INFINITY;
    reach_from(s, start, 0);
    int32_t end;
    while ((end = settle_next(s)) != BESRA_UNPAIRED && s->columns[end].row != BESRA_UNPAIRED) {
        const besra_assignment_column *taken = &s->columns[end];
        reach_from(s, taken->row, taken->loss - taken->price + own_gain(&s->rows[taken->row]));
    }
    float loss = end == BESRA_UNPAIRED ? s->lone_loss : s->columns[end].loss;
    for (int i = 0; i < s->settled_count; i++)
        s->columns[s->reached[i]].price += loss - s->columns[s->reached[i]].loss;
    if (end == BESRA_UNPAIRED) {
        end = s->rows[s->lone_row].column;
        s->rows[s->lone_row].column = BESRA_UNPAIRED;
    }
    while (end != BESRA_UNPAIRED) {
        int32_t row = s->columns[end].reached_from;
        int32_t freed = s->rows[row].column;
        s->columns[end].row = row;
        s->rows[row].column = end;
        end = freed;
    }
}

void besra_assign(besra_assignment_row *rows, size_t row_count, besra_assignment_column *columns,
                  size_t column_count) {
    for (size_t i = 0; i < column_count; i++)
        columns[i] = (besra_assignment_column){.row = BESRA_UNPAIRED, .search = BESRA_UNPAIRED};
    search s = {.rows = rows, .columns = columns};
    for (size_t i = 0; i < row_count; i++) {
        rows[i].column = BESRA_UNPAIRED;
        bring_in(&s, (int32_t)i);
    }
}
