#include "engine/verdict.h"

#include <stdio.h>

#define LARGEST_SCORE 1.01f /* A quantised sigmoid may end a step above 1. */

/* One of a frame's scores that is outside 0..1, or else 0. Detections below 0 pass no threshold. */
static float improbable_score(const besra_results *results, size_t frame) {
    const besra_detection *found = besra_results_rows(results, frame, BESRA_COLUMN_DETECTIONS);
    for (size_t i = 0; i < results->frames[frame].row_count; i++)
        if (found[i].score > LARGEST_SCORE) return found[i].score;
    besra_field_view classes = besra_results_view(results, frame, BESRA_FIELD_CLASS_SCORES);
    const float *scores = classes.data;
    for (int64_t i = 0; i < classes.dims[0]; i++)
        if (scores[i] < 1 - LARGEST_SCORE || scores[i] > LARGEST_SCORE) return scores[i];
    return 0;
}

besra_status besra_require_probabilities(const besra_network *network, besra_results *results,
                                         besra_error *error) {
    for (size_t frame = 0; frame < results->frame_count; frame++) {
        float score = improbable_score(results, frame);
        if (score == 0) continue;
        besra_results_clear(results);
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: gave a score of %g; expected 0 to 1. Its scores are no "
                          "probabilities, so a sigmoid or a softmax may be missing from its export",
                          network->model->name, (double)score);
    }
    return BESRA_OK;
}

besra_status besra_require_finite(const besra_network *network, const besra_results *results,
                                  besra_error *error) {
    for (size_t i = 0; i < results->frame_count; i++) {
        if (!results->frames[i].not_finite) continue;
        char where[48] = "for this frame";
        if (results->frame_count > 1)
            snprintf(where, sizeof where, "for frame %zu of the batch", i);
        return besra_network_not_finite(network, where, error);
    }
    return BESRA_OK;
}
