#include "eval/scores/scores.h"

#include "base/array.h"
#include "base/portable.h"

/* Sets of measures. */
enum {
    COCO = 1 << BESRA_MEASURE_BOXES | 1 << BESRA_MEASURE_MASKS,
    ORIENTED = 1 << BESRA_MEASURE_ORIENTED_BOXES,
    KEYPOINTS = 1 << BESRA_MEASURE_KEYPOINTS,
    OBJECTS = COCO | ORIENTED | KEYPOINTS,
    CLASSES = 1 << BESRA_MEASURE_CLASSES,
    MAPS = 1 << BESRA_MEASURE_CLASS_MAPS
};

typedef enum {
    MEAN,    /* A usual figure, whose overall value is the mean over the categories. */
    POOLED,  /* A usual figure, whose overall value is of all samples alike. */
    AT_BEST, /* At the best threshold. */
    OUTCOME  /* A count, of all categories only. */
} figure_kind;

typedef struct {
    const char *name;
    uint32_t measures;
    figure_kind kind;
    size_t offset;
    const char *class_name; /* For one category, if that differs. */
} figure_row;

#define AT(field) offsetof(kit_figures, field)
#define METRIC(name) AT(accuracy.metrics[BESRA_METRIC_##name])

/* For each measure, they are in pycocotools' order. */
static const figure_row rows[] = {
    {"AP", OBJECTS, MEAN, METRIC(AP)},
    {"AP50", OBJECTS, MEAN, METRIC(AP50)},
    {"AP75", OBJECTS, MEAN, METRIC(AP75)},
    {"APs", COCO | ORIENTED, MEAN, METRIC(AP_SMALL)},
    {"APm", OBJECTS, MEAN, METRIC(AP_MEDIUM)},
    {"APl", OBJECTS, MEAN, METRIC(AP_LARGE)},
    {"AR1", COCO, MEAN, METRIC(AR1)},
    {"AR10", COCO, MEAN, METRIC(AR10)},
    {"AR100", COCO, MEAN, METRIC(AR100)},
    {"AR", KEYPOINTS | ORIENTED, MEAN, AT(ar)},
    {"AR50", KEYPOINTS | ORIENTED, MEAN, AT(ar_50)},
    {"AR75", KEYPOINTS | ORIENTED, MEAN, AT(ar_75)},
    {"ARs", COCO | ORIENTED, MEAN, METRIC(AR_SMALL)},
    {"ARm", OBJECTS, MEAN, METRIC(AR_MEDIUM)},
    {"ARl", OBJECTS, MEAN, METRIC(AR_LARGE)},
    {"top1", CLASSES, POOLED, AT(top_1)},
    {"top5", CLASSES, POOLED, AT(top_5)},
    {"mIoU", MAPS, MEAN, AT(iou), "IoU"},
    {"pixel_accuracy", MAPS, POOLED, AT(pixel_accuracy)},
    {"precision", OBJECTS, AT_BEST, AT(accuracy.precision)},
    {"recall", OBJECTS, AT_BEST, AT(accuracy.recall)},
    {"F1", OBJECTS, AT_BEST, AT(accuracy.f1)},
    {"conf", OBJECTS, AT_BEST, AT(accuracy.score_threshold)},
    {"found", OBJECTS, OUTCOME, AT(outcomes[KIT_FOUND])},
    {"missed", OBJECTS, OUTCOME, AT(outcomes[KIT_MISSED])},
    {"misplaced", OBJECTS, OUTCOME, AT(outcomes[KIT_MISPLACED])},
    {"misclassified", OBJECTS, OUTCOME, AT(outcomes[KIT_MISCLASSIFIED])},
    {"false", OBJECTS, OUTCOME, AT(outcomes[KIT_FALSE])},
};

static bool is_usual(const figure_row *row) { return row->kind == MEAN || row->kind == POOLED; }

static bool has_row(besra_measure measure, const figure_row *row) {
    return row->measures >> measure & 1;
}

static double get(const kit_figures *figures, const figure_row *row) {
    double value;
    memcpy(&value, (const char *)figures + row->offset, sizeof value);
    return value;
}

static void set(kit_figures *figures, const figure_row *row, double value) {
    memcpy((char *)figures + row->offset, &value, sizeof value);
}

const char *besra_measure_name(besra_measure measure) {
    static const char *const names[KIT_MEASURES] = {"boxes",     "oriented_boxes", "masks",
                                                    "keypoints", "classes",        "class_maps"};
    return measure >= 0 && measure < KIT_MEASURES ? names[measure] : NULL;
}

const char *besra_measure_figure(besra_measure measure, size_t index) {
    for (size_t i = 0; besra_measure_name(measure) && i < BESRA_COUNT(rows); i++)
        if (has_row(measure, &rows[i]) && is_usual(&rows[i]) && index-- == 0) return rows[i].name;
    return NULL;
}

const char *besra_metric_name(size_t metric) {
    return besra_measure_figure(BESRA_MEASURE_BOXES, metric);
}

bool kit_next_figure(const kit_scores *scores, const kit_figures *figures, size_t *place,
                     kit_figure *figure) {
    bool is_overall = figures == &scores->overall;
    while (*place < BESRA_COUNT(rows)) {
        const figure_row *row = &rows[(*place)++];
        if (!has_row(scores->measure, row) || (row->kind == OUTCOME && !is_overall)) continue;
        *figure = (kit_figure){.name = row->class_name && !is_overall ? row->class_name : row->name,
                               .value = get(figures, row),
                               .is_count = row->kind == OUTCOME};
        return true;
    }
    if ((*place)++ > BESRA_COUNT(rows)) return false;
    *figure = (kit_figure){"objects", (double)figures->accuracy.objects, .is_count = true};
    if (scores->measure == BESRA_MEASURE_CLASSES) figure->name = "images";
    if (scores->measure == BESRA_MEASURE_CLASS_MAPS) figure->name = "pixels";
    return true;
}

double kit_figure_named(const kit_scores *scores, const kit_figures *figures, const char *name) {
    kit_figure figure;
    for (size_t place = 0; kit_next_figure(scores, figures, &place, &figure);)
        if (strcmp(figure.name, name) == 0) return figure.value;
    return -1;
}

static void begin_figures(kit_figures *figures, int64_t category_id, const char *label) {
    figures->accuracy.category_id = category_id;
    figures->accuracy.label = label;
    for (size_t i = 0; i < BESRA_COUNT(rows); i++)
        if (is_usual(&rows[i])) set(figures, &rows[i], -1);
}

besra_status kit_scores_begin(const kit_dataset *d, besra_measure measure, kit_scores *scores,
                              besra_error *error) {
    scores->measure = measure;
    scores->categories = BESRA_NEW(&scores->memory, kit_figures, d->category_count);
    if (!scores->categories) return BESRA_OUT_OF_MEMORY(error);
    begin_figures(&scores->overall, BESRA_ALL_CATEGORIES, NULL);
    for (size_t i = 0; i < d->category_count; i++) {
        const kit_category *category = &d->categories[i];
        const char *label = category->name;
        if (!label)
            label = besra_region_format(&scores->memory, "class %lld", (long long)category->id);
        if (!label) return BESRA_OUT_OF_MEMORY(error);
        begin_figures(&scores->categories[i], category->id, label);
    }
    return BESRA_OK;
}

void kit_scores_free(kit_scores *scores) {
    free(scores->confusion);
    besra_region_free(&scores->memory);
}

void kit_average_categories(kit_scores *scores, size_t category_count) {
    for (const figure_row *row = rows; row < rows + BESRA_COUNT(rows); row++) {
        double sum = 0;
        size_t counted = 0;
        for (size_t i = 0; row->kind == MEAN && i < category_count; i++) {
            double value = get(&scores->categories[i], row);
            if (value < 0) continue;
            sum += value;
            counted++;
        }
        if (counted) set(&scores->overall, row, sum / (double)counted);
    }
}

besra_status kit_add_confusion(kit_scores *scores, int32_t labelled, int32_t predicted,
                               uint64_t count, besra_error *error) {
    kit_confusion cell = {.labelled = labelled, .predicted = predicted, .count = count};
    return KIT_APPEND(scores->confusion, scores->confusion_count, cell, error);
}

static int by_cell(const void *left, const void *right) {
    const kit_confusion *a = left, *b = right;
    return a->labelled != b->labelled ? a->labelled - b->labelled : a->predicted - b->predicted;
}

void kit_merge_confusion(kit_scores *scores) {
    kit_confusion *cells = scores->confusion;
    if (!cells) return;
    qsort(cells, scores->confusion_count, sizeof *cells, by_cell);
    size_t kept = 1;
    for (size_t i = 1; i < scores->confusion_count; i++) {
        if (by_cell(&cells[kept - 1], &cells[i]) == 0)
            cells[kept - 1].count += cells[i].count;
        else
            cells[kept++] = cells[i];
    }
    scores->confusion_count = kept;
}
