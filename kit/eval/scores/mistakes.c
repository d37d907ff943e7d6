/* Tells kinds of mistake apart, after TIDE (Bolya et al., 2020). A detection that found nothing is
 * paired with an object that nothing found, if one explains it, so each mistake counts once. */
#include <stdlib.h>

#include "base/observer.h"
#include "eval/scores/overlap.h"
#include "eval/scores/scores.h"
#include "formats/labels/categories.h"

#define FOREGROUND_OVERLAP 0.5
#define BACKGROUND_OVERLAP 0.1

typedef struct {
    size_t *items;
    size_t count;
} index_list;

static int by_image_and_score(const void *left, const void *right, void *boxes) {
    const kit_labelled_box *a = (const kit_labelled_box *)boxes + *(const size_t *)left;
    const kit_labelled_box *b = (const kit_labelled_box *)boxes + *(const size_t *)right;
    if (a->image != b->image) return a->image < b->image ? -1 : 1;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return (a > b) - (a < b);
}

/* Its items are NULL if memory ran out. */
static index_list list_with(besra_region *memory, kit_labelled_box *boxes,
                            const kit_outcome *outcomes, size_t count, kit_outcome wanted) {
    index_list list = {.items = BESRA_NEW(memory, size_t, count)};
    if (!list.items) return list;
    for (size_t i = 0; i < count; i++)
        if (outcomes[i] == wanted) list.items[list.count++] = i;
    qsort_r(list.items, list.count, sizeof *list.items, by_image_and_score, boxes);
    return list;
}

static void mark_matches(const kit_dataset *d, kit_scores *s) {
    for (size_t i = 0; i < d->object_count; i++)
        if (!d->images[d->objects[i].image].is_left_out &&
            kit_object_counts(s->measure, &d->objects[i]))
            s->object_outcomes[i] = KIT_MISSED;
    for (size_t i = 0; i < d->detection_count; i++) {
        if (s->matches[i] == KIT_IGNORED) continue;
        if (d->detections[i].score <= s->overall.accuracy.score_threshold) continue;
        s->detection_outcomes[i] = s->matches[i] == KIT_FALSE_POSITIVE ? KIT_FALSE : KIT_FOUND;
        if (s->matches[i] != KIT_FALSE_POSITIVE) s->object_outcomes[s->matches[i]] = KIT_FOUND;
    }
}

/* `missed` begins with the objects of the detection's image. */
static besra_status explain(const kit_dataset *d, kit_scores *s, size_t index, index_list missed,
                            kit_outcome kind, besra_error *error) {
    const kit_labelled_box *detection = &d->detections[index];
    double least = kind == KIT_MISCLASSIFIED ? FOREGROUND_OVERLAP : BACKGROUND_OVERLAP;
    const kit_labelled_box *best = NULL;
    for (size_t i = 0; i < missed.count; i++) {
        const kit_labelled_box *object = &d->objects[missed.items[i]];
        if (object->image != detection->image) break;
        if (s->object_outcomes[missed.items[i]] != KIT_MISSED) continue;
        if ((object->category == detection->category) != (kind == KIT_MISPLACED)) continue;
        double overlap = kit_overlap(d, s->measure, detection, object);
        if (overlap < least) continue;
        best = object;
        least = overlap;
    }
    if (!best) return BESRA_OK;
    s->object_outcomes[best - d->objects] = kind;
    s->detection_outcomes[index] = kind;
    if (kind != KIT_MISCLASSIFIED) return BESRA_OK;
    return kit_add_confusion(s, (int32_t)best->category, (int32_t)detection->category, 1, error);
}

static besra_status explain_all(const kit_dataset *d, kit_scores *s, kit_outcome kind,
                                const besra_observer *observer, besra_error *error) {
    index_list missed =
        list_with(&s->memory, d->objects, s->object_outcomes, d->object_count, KIT_MISSED);
    index_list wrong =
        list_with(&s->memory, d->detections, s->detection_outcomes, d->detection_count, KIT_FALSE);
    if (!missed.items || !wrong.items) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < wrong.count; i++) {
        BESRA_TRY(kit_check_cancelled(observer, error));
        uint32_t image = d->detections[wrong.items[i]].image;
        for (; missed.count && d->objects[*missed.items].image < image; missed.count--)
            missed.items++;
        BESRA_TRY(explain(d, s, wrong.items[i], missed, kind, error));
    }
    return BESRA_OK;
}

/* In the matrix, a misplaced pair is both a missed object and a false detection. */
static besra_status count_outcomes(const kit_dataset *d, kit_scores *s, besra_error *error) {
    for (size_t i = 0; i < d->object_count; i++) {
        kit_outcome outcome = s->object_outcomes[i];
        int32_t category = (int32_t)d->objects[i].category;
        s->overall.outcomes[outcome]++;
        if (outcome == KIT_NOT_COUNTED || outcome == KIT_MISCLASSIFIED) continue;
        int32_t predicted = outcome == KIT_FOUND ? category : KIT_NO_CATEGORY;
        BESRA_TRY(kit_add_confusion(s, category, predicted, 1, error));
    }
    for (size_t i = 0; i < d->detection_count; i++) {
        kit_outcome outcome = s->detection_outcomes[i];
        s->overall.outcomes[KIT_FALSE] += outcome == KIT_FALSE;
        if (outcome != KIT_FALSE && outcome != KIT_MISPLACED) continue;
        BESRA_TRY(
            kit_add_confusion(s, KIT_NO_CATEGORY, (int32_t)d->detections[i].category, 1, error));
    }
    kit_merge_confusion(s);
    return BESRA_OK;
}

besra_status kit_sort_out_mistakes(const kit_dataset *d, kit_scores *s,
                                   const besra_observer *observer, besra_error *error) {
    s->object_outcomes = BESRA_NEW(&s->memory, kit_outcome, d->object_count);
    s->detection_outcomes = BESRA_NEW(&s->memory, kit_outcome, d->detection_count);
    if (!s->object_outcomes || !s->detection_outcomes) return BESRA_OUT_OF_MEMORY(error);
    mark_matches(d, s);
    BESRA_TRY(explain_all(d, s, KIT_MISCLASSIFIED, observer, error));
    BESRA_TRY(explain_all(d, s, KIT_MISPLACED, observer, error));
    return count_outcomes(d, s, error);
}
