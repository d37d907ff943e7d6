#include "cli/eval/score.h"

#include <float.h>
#include <math.h>

enum { OVERLAPS = 10, OVERLAP_75 = 5, MOST_PER_IMAGE = 100 };
enum { ALL, SMALL, MEDIUM, LARGE, SIZES };

const char *const eval_metric_names[EVAL_METRICS] = {"AP",  "AP50", "AP75",  "APs", "APm", "APl",
                                                     "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"};
enum { AP, AP50, AP75, AP_SMALL, AR1 = 6, AR10, AR100 };

/* An object or a detection. The masks have a bit for each size and overlap. */
typedef struct {
    double score;
    uint32_t category, image, index, rank;
    uint64_t matched, ignored;
} entry;

typedef struct {
    entry *items;
    size_t count;
} entries;

static int compare(double a, double b) { return (a > b) - (a < b); }

static int by_score(const void *left, const void *right) {
    const entry *a = left, *b = right;
    return a->score != b->score   ? compare(b->score, a->score)
           : a->image != b->image ? compare(a->image, b->image)
                                  : compare(a->index, b->index);
}

static int by_group(const void *left, const void *right) {
    const entry *a = left, *b = right;
    return a->category != b->category ? compare(a->category, b->category)
           : a->image != b->image     ? compare(a->image, b->image)
                                      : by_score(a, b);
}

static entries group(const eval_dataset *d, const eval_box *boxes, size_t count) {
    entries all = {cli_allocate(count, sizeof(entry))};
    for (size_t i = 0; i < count; i++)
        if (!d->images[boxes[i].image].is_left_out)
            all.items[all.count++] =
                (entry){boxes[i].score, boxes[i].category, boxes[i].image, (uint32_t)i};
    qsort(all.items, all.count, sizeof(entry), by_group);
    return all;
}

/* These split the next category's or image's entries off the front. */
static entries split_off(entries *rest, size_t count) {
    entries front = {rest->items, count};
    *rest = (entries){rest->items + count, rest->count - count};
    return front;
}

static entries take_category(entries *rest, uint32_t category) {
    size_t count = 0;
    while (count < rest->count && rest->items[count].category == category) count++;
    return split_off(rest, count);
}

static entries take_image(entries *rest, uint32_t image) {
    size_t count = 0;
    while (rest->count && rest->items->image < image) split_off(rest, 1);
    while (count < rest->count && rest->items[count].image == image) count++;
    return split_off(rest, count);
}

static bool is_outside(double area, int size) {
    static const double limits[SIZES][2] = {
        {0, 1e10}, {0, 32 * 32}, {32 * 32, 96 * 96}, {96 * 96, 1e10}};
    return area < limits[size][0] || area > limits[size][1];
}

static bool is_ignored(const eval_box *object, int size) {
    return object->is_crowd || is_outside(object->area, size);
}

static uint64_t bit(int size, int overlap) { return (uint64_t)1 << (size * OVERLAPS + overlap); }

/* To the last bit as numpy.linspace gives them, since boxes on whole pixels meet them exactly. */
static double least_overlap(int step) {
    return step == OVERLAPS - 1 ? 0.95 : step * ((0.95 - 0.5) / (OVERLAPS - 1)) + 0.5;
}

static double overlap_of(const double *a, const eval_box *object) {
    const double *b = object->box;
    double width = fmin(a[0] + a[2], b[0] + b[2]) - fmax(a[0], b[0]),
           height = fmin(a[1] + a[3], b[1] + b[3]) - fmax(a[1], b[1]);
    if (width <= 0 || height <= 0) return 0;
    double shared = width * height, own = a[2] * a[3];
    return shared / (object->is_crowd ? own : own + b[2] * b[3] - shared);
}

typedef struct {
    entry *object;
    double overlap;
} candidate;

/* The free object that it overlaps most; one that counts wins over any that is ignored. */
static entry *choose(const eval_dataset *d, const candidate *candidates, size_t count, int size,
                     int step) {
    entry *best[2] = {NULL, NULL};
    double most[2] = {least_overlap(step), least_overlap(step)};
    for (const candidate *c = candidates; c < candidates + count; c++) {
        const eval_box *object = &d->objects[c->object->index];
        bool ignored = is_ignored(object, size);
        if (c->overlap >= most[ignored] &&
            (object->is_crowd || !(c->object->matched & bit(size, step))))
            best[ignored] = c->object, most[ignored] = c->overlap;
    }
    return best[false] ? best[false] : best[true];
}

static int64_t match(const eval_dataset *d, entry *detection, entries objects,
                     candidate *candidates) {
    const eval_box *box = &d->detections[detection->index];
    size_t count = 0;
    for (size_t i = 0; i < objects.count; i++) {
        candidates[count] = (candidate){&objects.items[i],
                                        overlap_of(box->box, &d->objects[objects.items[i].index])};
        count += candidates[count].overlap >= least_overlap(0);
    }
    int64_t found = EVAL_FALSE;
    for (int size = 0; size < SIZES; size++) {
        for (int step = 0; step < OVERLAPS; step++) {
            entry *object = count ? choose(d, candidates, count, size, step) : NULL;
            if (object) object->matched |= bit(size, step), detection->matched |= bit(size, step);
            if (object ? is_ignored(&d->objects[object->index], size) : is_outside(box->area, size))
                detection->ignored |= bit(size, step);
            if (object && size == ALL && step == 0) found = object->index;
        }
    }
    return detection->ignored & bit(ALL, 0) ? EVAL_IGNORED : found;
}

static void match_category(const eval_dataset *d, entries detections, entries objects,
                           int64_t *matches) {
    candidate *candidates = cli_allocate(objects.count, sizeof *candidates);
    while (detections.count) {
        uint32_t image = detections.items->image;
        entries found = take_image(&detections, image), marked = take_image(&objects, image);
        for (uint32_t rank = 0; rank < found.count; rank++) {
            entry *detection = &found.items[rank];
            detection->rank = rank;
            if (rank < MOST_PER_IMAGE)
                matches[detection->index] = match(d, detection, marked, candidates);
            else
                detection->ignored = UINT64_MAX;
        }
    }
    free(candidates);
}

/* Fills the precision at each step of recall, and returns the recall. `room` has one for each
 * object. */
static double trace_curve(entries ranked, uint64_t mask, uint32_t most_per_image, size_t objects,
                          double *room, double *curve) {
    size_t right = 0, counted = 0;
    for (const entry *e = ranked.items; e < ranked.items + ranked.count; e++) {
        if (e->ignored & mask || e->rank >= most_per_image) continue;
        counted++;
        if (e->matched & mask)
            room[right] = (double)(right + 1) / ((double)counted + DBL_EPSILON), right++;
    }
    for (size_t i = right; i-- > 1;) room[i - 1] = fmax(room[i - 1], room[i]);
    for (size_t step = 0, i = 0; step < EVAL_RECALL_STEPS; step++) {
        while (i < right && (double)(i + 1) / (double)objects < (double)step * 0.01) i++;
        curve[step] = i < right ? room[i] : 0;
    }
    return (double)right / (double)objects;
}

static double mean(const double *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += values[i];
    return sum / (double)count;
}

static void measure_size(entries ranked, int size, size_t objects, eval_figures *f) {
    double *room = cli_allocate(objects, sizeof *room), curves[OVERLAPS][EVAL_RECALL_STEPS],
           precisions[OVERLAPS], recalls[OVERLAPS];
    static const uint32_t limits[] = {1, 10, MOST_PER_IMAGE};
    for (int limit = size == ALL ? 0 : 2; limit < 3; limit++) {
        for (int step = 0; step < OVERLAPS; step++) {
            recalls[step] =
                trace_curve(ranked, bit(size, step), limits[limit], objects, room, curves[step]);
            precisions[step] = mean(curves[step], EVAL_RECALL_STEPS);
        }
        f->metrics[AR1 + limit + size] = mean(recalls, OVERLAPS);
    }
    free(room);
    f->metrics[size == ALL ? AP : AP_SMALL + size - SMALL] = mean(precisions, OVERLAPS);
    if (size != ALL) return;
    f->objects = objects, f->metrics[AP50] = precisions[0],
    f->metrics[AP75] = precisions[OVERLAP_75];
    memcpy(f->precision_50, curves[0], sizeof curves[0]),
        memcpy(f->precision_75, curves[OVERLAP_75], sizeof curves[0]);
}

/* The number with the fewest digits from `low` up to just under `high`, so that --conf can repeat
 * it. */
static double short_threshold(double low, double high) {
    for (int places = 2; places <= 9; places++) {
        double scale = pow(10, places), rounded = (ceil(high * scale) - 1) / scale;
        if (rounded > low && (float)rounded < (float)high) return rounded;
    }
    return low;
}

static eval_working_point find_best(entries ranked, size_t objects) {
    eval_working_point best = {0};
    size_t right = 0, counted = 0, end = 0;
    for (size_t i = 0; objects && i < ranked.count; i++) {
        const entry *e = &ranked.items[i];
        if (!(e->ignored & bit(ALL, 0))) counted++, right += (e->matched & bit(ALL, 0)) != 0;
        double f1 = 2 * (double)right / (double)(counted + objects);
        if (f1 <= best.f1 || (i + 1 < ranked.count && e[1].score == e->score)) continue;
        best = (eval_working_point){(double)right / (double)counted,
                                    (double)right / (double)objects, f1};
        end = i + 1;
    }
    if (end)
        best.threshold = short_threshold(end < ranked.count ? ranked.items[end].score : 0,
                                         ranked.items[end - 1].score);
    return best;
}

static void measure_category(const eval_dataset *d, entries detections, entries objects,
                             eval_figures *f) {
    qsort(detections.items, detections.count, sizeof(entry), by_score);
    for (int i = 0; i < EVAL_METRICS; i++) f->metrics[i] = -1;
    for (int size = 0; size < SIZES; size++) {
        size_t count = 0;
        for (size_t i = 0; i < objects.count; i++)
            count += !is_ignored(&d->objects[objects.items[i].index], size);
        if (count) measure_size(detections, size, count, f);
    }
    f->best = find_best(detections, f->objects);
}

static void average(const eval_figures *categories, size_t count, eval_figures *overall) {
    size_t counted[EVAL_METRICS] = {0};
    for (const eval_figures *f = categories; f < categories + count; f++) {
        overall->objects += f->objects;
        for (int i = 0; i < EVAL_METRICS; i++)
            if (f->metrics[i] >= 0) overall->metrics[i] += f->metrics[i], counted[i]++;
        for (int i = 0; i < EVAL_RECALL_STEPS; i++)
            overall->precision_50[i] += f->precision_50[i],
                overall->precision_75[i] += f->precision_75[i];
    }
    for (int i = 0; i < EVAL_METRICS; i++)
        overall->metrics[i] = counted[i] ? overall->metrics[i] / (double)counted[i] : -1;
    for (int i = 0; counted[AP] && i < EVAL_RECALL_STEPS; i++)
        overall->precision_50[i] /= (double)counted[AP],
            overall->precision_75[i] /= (double)counted[AP];
}

void eval_score(const eval_dataset *d, eval_scores *scores) {
    *scores =
        (eval_scores){.categories = cli_allocate(d->category_count, sizeof *scores->categories),
                      .matches = cli_allocate(d->detection_count, sizeof *scores->matches)};
    for (size_t i = 0; i < d->image_count; i++) scores->images += !d->images[i].is_left_out;
    for (size_t i = 0; i < d->detection_count; i++) scores->matches[i] = EVAL_IGNORED;
    entries detections = group(d, d->detections, d->detection_count),
            objects = group(d, d->objects, d->object_count);
    entries detections_left = detections, objects_left = objects;
    for (uint32_t category = 0; category < d->category_count; category++) {
        entries found = take_category(&detections_left, category),
                marked = take_category(&objects_left, category);
        match_category(d, found, marked, scores->matches);
        measure_category(d, found, marked, &scores->categories[category]);
    }
    average(scores->categories, d->category_count, &scores->overall);
    qsort(detections.items, detections.count, sizeof(entry), by_score);
    scores->overall.best = find_best(detections, scores->overall.objects);
    free(detections.items), free(objects.items);
}

void eval_scores_free(eval_scores *scores) { free(scores->categories), free(scores->matches); }
