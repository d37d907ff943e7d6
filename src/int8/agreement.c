#include "int8/agreement.h"

#include "base/portable.h"

static double area_of(const besra_detection *d) {
    return ((double)d->x2 - d->x1) * ((double)d->y2 - d->y1);
}

static double overlap_of(const besra_detection *a, const besra_detection *b) {
    if (a->x1 == b->x1 && a->y1 == b->y1 && a->x2 == b->x2 && a->y2 == b->y2) return 1;
    double shared = (double)fmaxf(fminf(a->x2, b->x2) - fmaxf(a->x1, b->x1), 0) *
                    fmaxf(fminf(a->y2, b->y2) - fmaxf(a->y1, b->y1), 0);
    return shared > 0 ? shared / (area_of(a) + area_of(b) - shared) : 0;
}

void besra_agreement_add(besra_agreement *agreement, besra_detection_list expected,
                         besra_detection_list found, float floor) {
    const double least_overlap = 0.5;
    bool is_paired[BESRA_MOST_COMPARED] = {false};
    size_t count = BESRA_MIN(found.count, BESRA_MOST_COMPARED);
    for (size_t i = 0; i < BESRA_MIN(expected.count, BESRA_MOST_COMPARED); i++) {
        const besra_detection *one = &expected.items[i];
        size_t partner = count;
        double best = least_overlap;
        for (size_t j = 0; j < count; j++) {
            double overlap = is_paired[j] || found.items[j].class_id != one->class_id
                                 ? 0
                                 : overlap_of(one, &found.items[j]);
            if (overlap > best) {
                best = overlap;
                partner = j;
            }
        }
        float other = partner < count ? found.items[partner].score : 0;
        if (partner < count) is_paired[partner] = true;
        if (fmaxf(one->score, other) < floor) continue;
        agreement->shared += best * fminf(one->score, other);
        agreement->total += fmaxf(one->score, other);
    }
    for (size_t j = 0; j < count; j++)
        if (!is_paired[j] && found.items[j].score >= floor)
            agreement->total += found.items[j].score;
}
