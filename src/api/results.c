/* Reading results. */
#include "engine/results.h"

#include <stdlib.h>

#include "base/sized.h"
#include "post/mask.h"

besra_status besra_results_create(besra_results **out, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = calloc(1, sizeof **out);
    return *out ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

void besra_results_destroy(besra_results *results) {
    if (!results) return;
    besra_results_release(results);
    free(results);
}

size_t besra_results_frame_count(const besra_results *results) {
    return results ? results->frame_count : 0;
}

const besra_detection *besra_results_detections(const besra_results *results, size_t frame,
                                                size_t *count) {
    bool exists = frame < besra_results_frame_count(results);
    if (count) *count = exists ? results->frames[frame].row_count : 0;
    return exists ? besra_results_rows(results, frame, BESRA_COLUMN_DETECTIONS) : NULL;
}

int besra_results_truncated(const besra_results *results, size_t frame) {
    return frame < besra_results_frame_count(results) && results->frames[frame].truncated;
}

besra_status besra_results_status(const besra_results *results, size_t frame) {
    if (frame >= besra_results_frame_count(results)) return BESRA_ERR_ARGUMENT;
    return results->frames[frame].not_finite ? BESRA_ERR_NUMERIC : BESRA_OK;
}

double besra_results_milliseconds(const besra_results *results) {
    return results ? results->milliseconds : 0;
}

besra_status besra_results_copy_frame(const besra_results *from, size_t frame, besra_results *to,
                                      besra_error *error) {
    BESRA_REQUIRE_POINTER(error, to);
    BESRA_REQUIRE(error, from != to, "from and to are the same results; expected two");
    BESRA_REQUIRE(error, frame < besra_results_frame_count(from),
                  "frame is %zu; expected less than the %zu frames of the results", frame,
                  besra_results_frame_count(from));
    return besra_results_take_frame(from, frame, to, error);
}

int besra_results_field(const besra_results *results, size_t frame, besra_field field,
                        besra_field_view *view, size_t size) {
    besra_field_view found = {0};
    if (frame < besra_results_frame_count(results) && field >= 0)
        found = besra_results_view(results, frame, field);
    besra_sized_write(view, size, &found, sizeof found);
    return found.rank > 0;
}

int besra_results_mask(const besra_results *results, size_t frame, size_t detection,
                       besra_mask *mask) {
    if (!mask) return 0;
    *mask = (besra_mask){0};
    if (frame >= besra_results_frame_count(results)) return 0;
    besra_field_view windows = besra_results_view(results, frame, BESRA_FIELD_MASK_WINDOWS);
    if (detection >= (size_t)windows.dims[0]) return 0;
    const besra_mask_window *window = (const besra_mask_window *)windows.data + detection;
    *mask =
        (besra_mask){.bits = (const uint8_t *)besra_results_array(results, frame) + window->offset,
                     .stride = (size_t)besra_mask_stride(window->width),
                     .x = (uint32_t)window->x,
                     .y = (uint32_t)window->y,
                     .width = (uint32_t)window->width,
                     .height = (uint32_t)window->height};
    return 1;
}

const besra_model *besra_results_second_model(const besra_results *results) {
    return results ? results->second_model : NULL;
}

const besra_results *besra_results_second(const besra_results *results, size_t frame,
                                          size_t detection, size_t *second_frame) {
    if (!second_frame || frame >= besra_results_frame_count(results) || !results->second_model ||
        detection >= results->frames[frame].row_count)
        return NULL;
    const int64_t *places = besra_results_rows(results, frame, BESRA_COLUMN_SECOND);
    if (places[detection] < 0) return NULL;
    *second_frame = (size_t)places[detection];
    return results->second;
}
