#include "int8/agreement.h"

#include <besra/post.h>

#include "base/portable.h"

void besra_agreement_add(besra_agreement *agreement, besra_detection_list expected,
                         besra_detection_list found, float floor) {
    size_t expected_count = BESRA_MIN(expected.count, BESRA_MOST_COMPARED);
    size_t found_count = BESRA_MIN(found.count, BESRA_MOST_COMPARED);
    int32_t partners[BESRA_MOST_COMPARED];
    float ious[BESRA_MOST_COMPARED];
    besra_detections_pair(expected.items, expected_count, found.items, found_count, partners, ious);

    bool is_paired[BESRA_MOST_COMPARED] = {false};
    for (size_t i = 0; i < found_count; i++) {
        float score = found.items[i].score;
        float expected_score = 0;
        if (partners[i] >= 0) {
            is_paired[partners[i]] = true;
            expected_score = expected.items[partners[i]].score;
        }
        if (fmaxf(score, expected_score) < floor) continue;
        agreement->shared += (double)ious[i] * fminf(score, expected_score);
        agreement->total += fmaxf(score, expected_score);
    }
    for (size_t i = 0; i < expected_count; i++)
        if (!is_paired[i] && expected.items[i].score >= floor)
            agreement->total += expected.items[i].score;
}
