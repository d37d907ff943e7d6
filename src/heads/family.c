#include "heads/family.h"

besra_value *besra_output_of_rank(const besra_hints *hints, int index, int rank) {
    besra_value *value =
        index < hints->output_count && !hints->has_tail ? hints->outputs[index].value : NULL;
    return value && value->type == BESRA_F32 && value->shape.rank == rank ? value : NULL;
}

int64_t besra_pyramid_of(const besra_hints *hints, int64_t cells, int *levels) {
    static const int64_t finest[] = {8, 4, 16};
    for (size_t i = 0; i < BESRA_COUNT(finest); i++) {
        int64_t total = besra_cells_at(hints, finest[i]);
        for (*levels = 2; finest[i] << (*levels - 1) <= 128; ++*levels)
            if ((total += besra_cells_at(hints, finest[i] << (*levels - 1))) == cells)
                return finest[i];
    }
    return 0;
}

besra_value *besra_without_class(besra_builder *b, besra_value *scores, int64_t class_id) {
    int64_t count = scores->shape.dims[2];
    if (class_id < 0) return scores;
    if (count < 2) BESRA_BUILD_FAIL(b, BESRA_ERR_MALFORMED, "its only class is the background");
    besra_value *sides[] = {besra_build_slice(b, scores, 2, 0, class_id),
                            besra_build_slice(b, scores, 2, class_id + 1, count - class_id - 1)};
    return besra_build_concat(b, sides, 2, 2);
}

void besra_in_fractions(besra_head *head) { head->unit[0] = head->unit[1] = 1; }
