/* COCO's AP and AR, step for step as pycocotools' COCOeval computes them. */
#include <float.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/observer.h"
#include "base/portable.h"
#include "eval/scores/overlap.h"
#include "eval/scores/scores.h"

/* The IoU thresholds go from 0.5 to 0.95. */
enum { THRESHOLDS = 10, THRESHOLD_50 = 0, THRESHOLD_75 = 5 };
enum { MAX_BOXES = 100, MAX_POSES = 20 }; /* Of one category in one image. */
enum { ALL, SMALL, MEDIUM, LARGE, SIZES };

/* An object or a detection. The masks have a bit for each size and threshold. */
typedef struct {
    double score;
    uint32_t image, index, rank;
    uint64_t matched, ignored;
} entry;

typedef struct {
    entry *items;
    size_t count;
} entries;

typedef struct {
    entry *object;
    double iou;
} candidate;

typedef struct {
    const kit_dataset *dataset;
    besra_measure measure;
    uint32_t max_per_image; /* For AP and AR. */
    int64_t *matches;
    /* These have space for every object. */
    candidate *candidates;
    double *precisions;
} scorer;

static int compare(double a, double b) { return (a > b) - (a < b); }

static int by_score(const void *left, const void *right) {
    const entry *a = left, *b = right;
    if (a->score != b->score) return compare(b->score, a->score);
    if (a->image != b->image) return compare(a->image, b->image);
    return compare(a->index, b->index);
}

static int by_image_and_score(const void *left, const void *right) {
    const entry *a = left, *b = right;
    return a->image != b->image ? compare(a->image, b->image) : by_score(a, b);
}

/* Gives each category's entries, which lie one after another in *all. NULL if memory ran out. */
static entries *group_by_category(besra_region *memory, const kit_dataset *d,
                                  const kit_labelled_box *boxes, size_t count, entries *all) {
    entries *groups = BESRA_NEW(memory, entries, d->category_count);
    *all = (entries){.items = BESRA_NEW(memory, entry, count)};
    if (!groups || !all->items) return NULL;
    for (size_t i = 0; i < count; i++)
        groups[boxes[i].category].count += !d->images[boxes[i].image].is_left_out;
    for (entries *group = groups; group < groups + d->category_count; group++) {
        group->items = all->items + all->count;
        all->count += group->count;
        group->count = 0;
    }
    for (size_t i = 0; i < count; i++) {
        if (d->images[boxes[i].image].is_left_out) continue;
        entries *group = &groups[boxes[i].category];
        group->items[group->count++] =
            (entry){.score = boxes[i].score, .image = boxes[i].image, .index = (uint32_t)i};
    }
    return groups;
}

/* Splits an image's entries off the front, after dropping those of earlier images. */
static entries take_image(entries *rest, uint32_t image) {
    const entry *end = rest->items + rest->count;
    while (rest->items < end && rest->items->image < image) rest->items++;
    entries taken = {.items = rest->items};
    while (rest->items < end && rest->items->image == image) rest->items++;
    taken.count = (size_t)(rest->items - taken.items);
    rest->count = (size_t)(end - rest->items);
    return taken;
}

static bool is_outside(double area, int size) {
    static const double limits[SIZES][2] = {[ALL] = {0, 1e10},
                                            [SMALL] = {0, 32 * 32},
                                            [MEDIUM] = {32 * 32, 96 * 96},
                                            [LARGE] = {96 * 96, 1e10}};
    return area < limits[size][0] || area > limits[size][1];
}

static bool is_ignored(const scorer *s, const kit_labelled_box *object, int size) {
    return !kit_object_counts(s->measure, object) || is_outside(object->area, size);
}

static uint64_t bit(int size, int threshold) {
    return (uint64_t)1 << (size * THRESHOLDS + threshold);
}

/* To the last bit as numpy.linspace gives them, since boxes on whole pixels meet them exactly. */
static double iou_threshold(int index) {
    return index == THRESHOLDS - 1 ? 0.95 : index * ((0.95 - 0.5) / (THRESHOLDS - 1)) + 0.5;
}

/* The free object that it overlaps most; one that counts wins over any that is ignored. */
static entry *choose_object(const scorer *s, size_t count, int size, int threshold) {
    entry *best[2] = {NULL, NULL};
    double best_iou[2] = {iou_threshold(threshold), iou_threshold(threshold)};
    for (const candidate *c = s->candidates; c < s->candidates + count; c++) {
        const kit_labelled_box *object = &s->dataset->objects[c->object->index];
        bool ignored = is_ignored(s, object, size);
        bool is_free = object->is_crowd || !(c->object->matched & bit(size, threshold));
        if (!is_free || c->iou < best_iou[ignored]) continue;
        best[ignored] = c->object;
        best_iou[ignored] = c->iou;
    }
    return best[false] ? best[false] : best[true];
}

static int64_t match_detection(const scorer *s, entry *detection, entries objects) {
    const kit_dataset *d = s->dataset;
    const kit_labelled_box *box = &d->detections[detection->index];
    size_t count = 0;
    for (entry *object = objects.items; object < objects.items + objects.count; object++) {
        double iou = kit_overlap(d, s->measure, box, &d->objects[object->index]);
        if (iou >= iou_threshold(0))
            s->candidates[count++] = (candidate){.object = object, .iou = iou};
    }
    int64_t found = KIT_FALSE_POSITIVE;
    for (int size = 0; size < SIZES; size++) {
        for (int threshold = 0; threshold < THRESHOLDS; threshold++) {
            entry *object = count ? choose_object(s, count, size, threshold) : NULL;
            if (object ? is_ignored(s, &d->objects[object->index], size)
                       : is_outside(box->area, size))
                detection->ignored |= bit(size, threshold);
            if (!object) continue;
            object->matched |= bit(size, threshold);
            detection->matched |= bit(size, threshold);
            if (size == ALL && threshold == THRESHOLD_50) found = object->index;
        }
    }
    return detection->ignored & bit(ALL, THRESHOLD_50) ? KIT_IGNORED : found;
}

static void match_category(const scorer *s, entries detections, entries objects) {
    qsort(detections.items, detections.count, sizeof(entry), by_image_and_score);
    qsort(objects.items, objects.count, sizeof(entry), by_image_and_score);
    while (detections.count) {
        uint32_t image = detections.items->image;
        entries found = take_image(&detections, image);
        entries labelled = take_image(&objects, image);
        for (uint32_t rank = 0; rank < found.count; rank++) {
            entry *detection = &found.items[rank];
            detection->rank = rank;
            s->matches[detection->index] = match_detection(s, detection, labelled);
        }
    }
}

/* Fills the interpolated precision at each point of recall, and returns the recall. */
static double trace_curve(const scorer *s, entries ranked, uint64_t mask, size_t objects,
                          double *curve) {
    double *precisions = s->precisions;
    size_t right = 0, counted = 0;
    for (const entry *e = ranked.items; e < ranked.items + ranked.count; e++) {
        if (e->rank >= s->max_per_image) continue;
        counted += !(e->ignored & mask);
        if (!(e->matched & ~e->ignored & mask)) continue;
        precisions[right] = (double)(right + 1) / ((double)counted + DBL_EPSILON);
        right++;
    }
    for (size_t i = right; i-- > 1;) precisions[i - 1] = fmax(precisions[i - 1], precisions[i]);
    for (size_t point = 0, i = 0; point < KIT_CURVE_POINTS; point++) {
        while (i < right && (double)(i + 1) / (double)objects < (double)point * 0.01) i++;
        curve[point] = i < right ? precisions[i] : 0;
    }
    return (double)right / (double)objects;
}

static double mean(const double *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += values[i];
    return sum / (double)count;
}

/* The mean over the thresholds, with only each image's best few detections. */
static double limited_recall(entries ranked, uint32_t max_per_image, size_t objects) {
    const uint64_t every_threshold = bit(ALL, THRESHOLDS) - bit(ALL, 0);
    size_t right = 0;
    for (const entry *e = ranked.items; e < ranked.items + ranked.count; e++)
        if (e->rank < max_per_image)
            right += (size_t)__builtin_popcountll(e->matched & ~e->ignored & every_threshold);
    return (double)right / (double)(objects * THRESHOLDS);
}

static void measure_size(const scorer *s, entries ranked, int size, size_t objects,
                         kit_figures *f) {
    double curves[THRESHOLDS][KIT_CURVE_POINTS], precisions[THRESHOLDS], recalls[THRESHOLDS];
    for (int i = 0; i < THRESHOLDS; i++) {
        recalls[i] = trace_curve(s, ranked, bit(size, i), objects, curves[i]);
        precisions[i] = mean(curves[i], KIT_CURVE_POINTS);
    }
    double *metrics = f->accuracy.metrics;
    if (size != ALL) {
        metrics[BESRA_METRIC_AP_SMALL + size - SMALL] = mean(precisions, THRESHOLDS);
        metrics[BESRA_METRIC_AR_SMALL + size - SMALL] = mean(recalls, THRESHOLDS);
        return;
    }
    metrics[BESRA_METRIC_AP] = mean(precisions, THRESHOLDS);
    metrics[BESRA_METRIC_AP50] = precisions[THRESHOLD_50];
    metrics[BESRA_METRIC_AP75] = precisions[THRESHOLD_75];
    metrics[BESRA_METRIC_AR1] = limited_recall(ranked, 1, objects);
    metrics[BESRA_METRIC_AR10] = limited_recall(ranked, 10, objects);
    metrics[BESRA_METRIC_AR100] = limited_recall(ranked, MAX_BOXES, objects);
    f->ar = mean(recalls, THRESHOLDS);
    f->ar_50 = recalls[THRESHOLD_50];
    f->ar_75 = recalls[THRESHOLD_75];
    f->accuracy.objects = objects;
    memcpy(f->precision_50, curves[THRESHOLD_50], sizeof f->precision_50);
    memcpy(f->precision_75, curves[THRESHOLD_75], sizeof f->precision_75);
}

/* The number with the fewest digits from `low` up to just under `high`, so that a user can type it.
 */
static double short_threshold(double low, double high) {
    for (int places = 2; places <= FLT_DECIMAL_DIG; places++) {
        double scale = pow(10, places);
        double rounded = (ceil(high * scale) - 1) / scale;
        if (rounded > low && (float)rounded < (float)high) return rounded;
    }
    return low;
}

static void find_best_f1(entries ranked, besra_accuracy_info *accuracy) {
    const uint64_t mask = bit(ALL, THRESHOLD_50);
    size_t right = 0, counted = 0, kept = 0;
    for (size_t i = 0; accuracy->objects && i < ranked.count; i++) {
        const entry *e = &ranked.items[i];
        counted += !(e->ignored & mask);
        right += (e->matched & ~e->ignored & mask) != 0;
        double f1 = 2 * (double)right / (double)(counted + accuracy->objects);
        bool ties_with_next = i + 1 < ranked.count && e[1].score == e->score;
        if (f1 <= accuracy->f1 || ties_with_next) continue;
        accuracy->precision = (double)right / (double)counted;
        accuracy->recall = (double)right / (double)accuracy->objects;
        accuracy->f1 = f1;
        kept = i + 1;
    }
    if (kept == 0) return;
    double next_score = kept < ranked.count ? ranked.items[kept].score : 0;
    accuracy->score_threshold = short_threshold(next_score, ranked.items[kept - 1].score);
}

static void trace_confidence(entries ranked, uint64_t objects, kit_scores *scores) {
    const uint64_t mask = bit(ALL, THRESHOLD_50);
    size_t right = 0, counted = 0, taken = 0;
    for (int point = KIT_CURVE_POINTS; objects && point-- > 0;) {
        double threshold = (double)point / (KIT_CURVE_POINTS - 1);
        for (; taken < ranked.count && ranked.items[taken].score > threshold; taken++) {
            const entry *e = &ranked.items[taken];
            counted += !(e->ignored & mask);
            right += (e->matched & ~e->ignored & mask) != 0;
        }
        scores->precision_by_score[point] = counted ? (double)right / (double)counted : 1;
        scores->recall_by_score[point] = (double)right / (double)objects;
        scores->f1_by_score[point] = 2 * (double)right / (double)(counted + objects);
    }
}

static void measure_category(const scorer *s, entries detections, entries objects, kit_figures *f) {
    qsort(detections.items, detections.count, sizeof(entry), by_score);
    for (int size = 0; size < SIZES; size++) {
        size_t count = 0;
        for (size_t i = 0; i < objects.count; i++)
            count += !is_ignored(s, &s->dataset->objects[objects.items[i].index], size);
        if (count) measure_size(s, detections, size, count, f);
    }
    find_best_f1(detections, &f->accuracy);
}

static void average_curves(kit_scores *scores, size_t category_count) {
    kit_figures *overall = &scores->overall;
    const kit_figures *end = scores->categories + category_count;
    size_t counted = 0;
    for (const kit_figures *f = scores->categories; f < end; f++) {
        overall->accuracy.objects += f->accuracy.objects;
        counted += f->accuracy.objects > 0;
    }
    for (const kit_figures *f = scores->categories; counted && f < end; f++) {
        for (int i = 0; i < KIT_CURVE_POINTS; i++) {
            overall->precision_50[i] += f->precision_50[i] / (double)counted;
            overall->precision_75[i] += f->precision_75[i] / (double)counted;
        }
    }
}

/* Aerial pictures hold hundreds of objects of a class, so oriented boxes have no limit. */
static uint32_t max_per_image(besra_measure measure) {
    if (measure == BESRA_MEASURE_ORIENTED_BOXES) return UINT32_MAX;
    return measure == BESRA_MEASURE_KEYPOINTS ? MAX_POSES : MAX_BOXES;
}

static void report_limit(const scorer *s, entries detections, const besra_observer *observer) {
    size_t count = 0;
    for (const entry *e = detections.items; e < detections.items + detections.count; e++)
        count += e->rank >= s->max_per_image && s->matches[e->index] >= 0;
    if (count)
        kit_notice(observer,
                   "as in COCO, AP and AR count an image's best %u detections of a class, which "
                   "leaves out %zu correct ones",
                   s->max_per_image, count);
}

besra_status kit_score_objects(const kit_dataset *d, kit_scores *scores,
                               const besra_observer *observer, besra_error *error) {
    besra_region *memory = &scores->memory;
    scores->matches = BESRA_NEW(memory, int64_t, d->detection_count);
    scorer s = {.dataset = d,
                .measure = scores->measure,
                .max_per_image = max_per_image(scores->measure),
                .matches = scores->matches,
                .candidates = BESRA_NEW(memory, candidate, d->object_count),
                .precisions = BESRA_NEW(memory, double, d->object_count)};
    entries all_detections, all_objects;
    entries *detections =
        group_by_category(memory, d, d->detections, d->detection_count, &all_detections);
    entries *objects = group_by_category(memory, d, d->objects, d->object_count, &all_objects);
    if (!s.matches || !s.candidates || !s.precisions || !detections || !objects)
        return BESRA_OUT_OF_MEMORY(error);

    for (size_t i = 0; i < d->detection_count; i++) s.matches[i] = KIT_IGNORED;
    for (size_t i = 0; i < d->category_count; i++) {
        BESRA_TRY(kit_check_cancelled(observer, error));
        match_category(&s, detections[i], objects[i]);
        measure_category(&s, detections[i], objects[i], &scores->categories[i]);
    }
    report_limit(&s, all_detections, observer);
    kit_average_categories(scores, d->category_count);
    average_curves(scores, d->category_count);
    qsort(all_detections.items, all_detections.count, sizeof(entry), by_score);
    find_best_f1(all_detections, &scores->overall.accuracy);
    trace_confidence(all_detections, scores->overall.accuracy.objects, scores);
    return BESRA_OK;
}
