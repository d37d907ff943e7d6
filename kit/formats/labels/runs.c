#include "formats/labels/runs.h"

#include "base/array.h"
#include "base/portable.h"

/* pycocotools traces a polygon's sides on a grid this many times as fine as the pixels. */
enum { SUBPIXELS = 5 };
/* Tracing takes time by the length of a side, so a corner may lie only so far out. */
enum { MAX_SIDES_OUTSIDE = 4, MAX_PIXELS_OUTSIDE = 1024 };
/* A character of the compressed text holds five bits of a count, lowest first. */
enum { FIRST_CHARACTER = 48, DIGIT_BITS = 5, SIGN_BIT = 16, MORE_BIT = 32, MAX_COUNT_BITS = 35 };

typedef struct {
    uint32_t *items;
    size_t count;
} edge_list;

typedef struct {
    int x, y;
} grid_point;

static uint64_t count_pixels(const kit_runs *runs) { return (uint64_t)runs->width * runs->height; }

static besra_status check_size(const kit_runs *runs, besra_error *error) {
    enum { MAX_SIDE = 1 << 20 };
    bool fits =
        count_pixels(runs) <= UINT32_MAX && BESRA_MAX(runs->width, runs->height) <= MAX_SIDE;
    if (count_pixels(runs) && fits) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "a mask is for %u x %u pixels; expected its image's width and height, of "
                      "under 4 billion pixels",
                      runs->width, runs->height);
}

/* An edge at the place of the last one undoes it. */
static besra_status toggle(edge_list *edges, uint32_t place, besra_error *error) {
    if (!edges->count || edges->items[edges->count - 1] != place)
        return KIT_APPEND(edges->items, edges->count, place, error);
    edges->count--;
    return BESRA_OK;
}

/* Frees the list, whatever the status of making it. */
static besra_status keep_edges(besra_region *region, edge_list *edges, besra_status status,
                               kit_runs *runs, besra_error *error) {
    uint32_t *kept = status == BESRA_OK ? BESRA_NEW(region, uint32_t, edges->count) : NULL;
    if (status == BESRA_OK && !kept) status = BESRA_OUT_OF_MEMORY(error);
    runs->edges = kept;
    runs->edge_count = kept ? edges->count : 0;
    runs->area = 0;
    for (size_t i = 0; i < runs->edge_count; i++) {
        kept[i] = edges->items[i];
        if (i % 2) runs->area += kept[i] - kept[i - 1];
    }
    free(edges->items);
    return status;
}

/* ---- Run lengths ----------------------------------------------------------------------------- */

typedef struct {
    const kit_runs *runs;
    edge_list edges;
    uint64_t place;
} run_reader;

static besra_status refuse_counts(const kit_runs *runs, besra_error *error) {
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "a mask's counts are not COCO's RLE for its size of %u x %u; expected run "
                      "lengths that add up to its pixels",
                      runs->width, runs->height);
}

static besra_status add_run(run_reader *r, double length, besra_error *error) {
    if (length < 0 || length != floor(length) ||
        length > (double)(count_pixels(r->runs) - r->place))
        return refuse_counts(r->runs, error);
    r->place += (uint64_t)length;
    return toggle(&r->edges, (uint32_t)r->place, error);
}

static besra_status end_runs(besra_region *region, run_reader *r, besra_status status,
                             kit_runs *runs, besra_error *error) {
    if (status == BESRA_OK && r->place != count_pixels(runs)) status = refuse_counts(runs, error);
    /* The end of the last run may have begun an empty one. */
    if (status == BESRA_OK && r->edges.count % 2)
        status = toggle(&r->edges, (uint32_t)r->place, error);
    return keep_edges(region, &r->edges, status, runs, error);
}

besra_status kit_runs_from_counts(besra_region *region, const double *counts, size_t count,
                                  kit_runs *runs, besra_error *error) {
    run_reader reader = {.runs = runs};
    besra_status status = check_size(runs, error);
    for (size_t i = 0; status == BESRA_OK && i < count; i++)
        status = add_run(&reader, counts[i], error);
    return end_runs(region, &reader, status, runs, error);
}

static bool read_signed(const char **text, int64_t *value) {
    *value = 0;
    for (int shift = 0; shift < MAX_COUNT_BITS; shift += DIGIT_BITS) {
        int digit = (unsigned char)**text - FIRST_CHARACTER;
        if (digit < 0 || digit >= 2 * MORE_BIT) return false;
        ++*text;
        *value += (int64_t)(digit % MORE_BIT) << shift;
        if (digit & MORE_BIT) continue;
        if (digit & SIGN_BIT) *value -= (int64_t)1 << (shift + DIGIT_BITS);
        return true;
    }
    return false;
}

besra_status kit_runs_from_text(besra_region *region, const char *text, kit_runs *runs,
                                besra_error *error) {
    run_reader reader = {.runs = runs};
    besra_status status = check_size(runs, error);
    int64_t latest[2] = {0, 0}; /* The lengths of the latest clear run and set run. */
    for (size_t i = 0; status == BESRA_OK && *text; i++) {
        int64_t value;
        if (!read_signed(&text, &value)) {
            status = refuse_counts(runs, error);
            break;
        }
        /* From the fourth on, a count is stored as a difference. */
        latest[i % 2] = i < 3 ? value : value + latest[i % 2];
        status = add_run(&reader, (double)latest[i % 2], error);
    }
    return end_runs(region, &reader, status, runs, error);
}

/* ---- Polygons -------------------------------------------------------------------------------- */

/* Towards zero, as pycocotools rounds. */
static int to_grid(double value) { return (int)(value + 0.5); }

/* If the step from a to b passes the centre line of a column, notes the first pixel below it. */
static besra_status note_crossing(const kit_runs *runs, grid_point a, grid_point b,
                                  edge_list *crossings, besra_error *error) {
    int left = BESRA_MIN(a.x, b.x);
    if (a.x == b.x || left % SUBPIXELS != SUBPIXELS / 2) return BESRA_OK;
    uint32_t column = (uint32_t)left / SUBPIXELS;
    if (column >= runs->width) return BESRA_OK;
    double row = ceil((BESRA_MIN(a.y, b.y) + 0.5) / SUBPIXELS - 0.5);
    uint32_t place = column * runs->height + (uint32_t)fmin(fmax(row, 0), runs->height);
    return KIT_APPEND(crossings->items, crossings->count, place, error);
}

/* One step at a time along its longer axis, from the end that is lower on that axis. */
static besra_status trace_side(const kit_runs *runs, grid_point a, grid_point b,
                               edge_list *crossings, besra_error *error) {
    bool is_flat = abs(b.x - a.x) >= abs(b.y - a.y);
    if (is_flat ? a.x > b.x : a.y > b.y) return trace_side(runs, b, a, crossings, error);
    if (a.x == b.x) return BESRA_OK;
    int steps = is_flat ? b.x - a.x : b.y - a.y;
    double slope = (double)(is_flat ? b.y - a.y : b.x - a.x) / steps;
    grid_point last = a;
    for (int step = 0; step <= steps; step++) {
        int across = to_grid((is_flat ? a.y : a.x) + slope * step);
        grid_point next = {.x = is_flat ? a.x + step : across, .y = is_flat ? across : a.y + step};
        if (step) BESRA_TRY(note_crossing(runs, last, next, crossings, error));
        last = next;
    }
    return BESRA_OK;
}

static grid_point corner_at(const double *numbers) {
    return (grid_point){.x = to_grid(SUBPIXELS * numbers[0]), .y = to_grid(SUBPIXELS * numbers[1])};
}

static int by_place(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

/* Appends its runs. A closed outline crosses each column an even number of times. */
static besra_status trace_polygon(const kit_runs *runs, const double *numbers, size_t count,
                                  edge_list *crossings, besra_error *error) {
    if (count % 2)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "a polygon has %zu numbers; expected pairs of x and y", count);
    double limit = MAX_SIDES_OUTSIDE * fmax(runs->width, runs->height) + MAX_PIXELS_OUTSIDE;
    for (size_t i = 0; i < count; i++)
        if (fabs(numbers[i]) > limit)
            return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                              "a polygon has the coordinate %g; expected a pixel of its %u x %u "
                              "image",
                              numbers[i], runs->width, runs->height);
    size_t first = crossings->count;
    for (size_t i = 0; i < count; i += 2)
        BESRA_TRY(trace_side(runs, corner_at(numbers + i), corner_at(numbers + (i + 2) % count),
                             crossings, error));
    if (crossings->count > first)
        qsort(crossings->items + first, crossings->count - first, sizeof(uint32_t), by_place);
    return BESRA_OK;
}

static void merge_runs(edge_list *edges) {
    if (!edges->count) return;
    uint32_t *items = edges->items;
    qsort(items, edges->count / 2, 2 * sizeof *items, by_place);
    size_t kept = 0;
    for (size_t i = 0; i + 1 < edges->count; i += 2) {
        if (kept && items[i] <= items[kept - 1]) {
            items[kept - 1] = BESRA_MAX(items[kept - 1], items[i + 1]);
        } else if (items[i] < items[i + 1]) {
            items[kept++] = items[i];
            items[kept++] = items[i + 1];
        }
    }
    edges->count = kept;
}

besra_status kit_runs_from_polygons(besra_region *region, kit_polygons polygons, kit_runs *runs,
                                    besra_error *error) {
    edge_list edges = {0};
    besra_status status = check_size(runs, error);
    for (size_t i = 0, start = 0; status == BESRA_OK && i < polygons.count; i++) {
        status =
            trace_polygon(runs, polygons.numbers + start, polygons.ends[i] - start, &edges, error);
        start = polygons.ends[i];
    }
    if (status == BESRA_OK) merge_runs(&edges);
    return keep_edges(region, &edges, status, runs, error);
}

/* ---- Measuring ------------------------------------------------------------------------------- */

uint64_t kit_runs_intersection(const kit_runs *a, const kit_runs *b) {
    if (!a->area || !b->area) return 0;
    const uint32_t *in_a = a->edges, *end_a = in_a + a->edge_count;
    const uint32_t *in_b = b->edges, *end_b = in_b + b->edge_count;
    if (end_a[-1] <= *in_b || end_b[-1] <= *in_a) return 0;
    uint64_t shared = 0;
    while (in_a < end_a && in_b < end_b) {
        uint32_t start = BESRA_MAX(in_a[0], in_b[0]), end = BESRA_MIN(in_a[1], in_b[1]);
        if (end > start) shared += end - start;
        if (in_a[1] == end)
            in_a += 2;
        else
            in_b += 2;
    }
    return shared;
}

void kit_runs_box(const kit_runs *runs, double box[4]) {
    memset(box, 0, 4 * sizeof *box);
    if (!runs->area) return;
    uint32_t height = runs->height, top = height, bottom = 0;
    for (size_t i = 0; i < runs->edge_count; i += 2) {
        uint32_t first = runs->edges[i], last = runs->edges[i + 1] - 1;
        bool spans_columns = first / height != last / height;
        top = spans_columns ? 0 : BESRA_MIN(top, first % height);
        bottom = spans_columns ? height : BESRA_MAX(bottom, last % height + 1);
    }
    uint32_t left = runs->edges[0] / height;
    uint32_t right = (runs->edges[runs->edge_count - 1] - 1) / height + 1;
    box[0] = left;
    box[1] = top;
    box[2] = right - left;
    box[3] = bottom - top;
}
