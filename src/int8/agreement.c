#include <besra/agreement.h>
#include <besra/post.h>

#include "base/region.h"
#include "engine/results.h"
#include "post/mask.h"

/* In COCO's keypoint similarity, about the mean of its joints' sigmas. */
#define KEYPOINT_SIGMA 0.067
/* A class that covers less of a map is left out, since a few pixels would decide its IoU. */
#define LEAST_CLASS_SHARE 0.01

enum { MAP_CLASSES = 256 };

typedef struct {
    const besra_results *results;
    size_t frame;
} side;

static besra_field_view view_of(side s, besra_field field) {
    return besra_results_view(s.results, s.frame, field);
}

static void keep_larger(double *largest, double value) { *largest = fmax(*largest, value); }

/* ---- Detections ------------------------------------------------------------------------------ */

typedef struct {
    besra_mask_window window;
    const uint8_t *bits;
} mask;

static mask mask_of(side s, const besra_mask_window *window) {
    const uint8_t *bits = besra_results_array(s.results, s.frame);
    return (mask){.window = *window, .bits = bits ? bits + window->offset : NULL};
}

static bool has_pixel(const mask *m, int64_t x, int64_t y) {
    int64_t column = x - m->window.x, row = y - m->window.y;
    if (column < 0 || row < 0 || column >= m->window.width || row >= m->window.height) return false;
    return m->bits[row * besra_mask_stride(m->window.width) + column / 8] >> column % 8 & 1;
}

static int64_t count_shared_pixels(const mask *a, const mask *b) {
    int64_t count = 0;
    for (int64_t y = a->window.y; y < a->window.y + a->window.height; y++)
        for (int64_t x = a->window.x; x < a->window.x + a->window.width; x++)
            count += has_pixel(a, x, y) && has_pixel(b, x, y);
    return count;
}

static int64_t count_pixels(const mask *m) {
    int64_t count = 0;
    for (int64_t i = 0; i < besra_mask_size(m->window); i++)
        count += __builtin_popcount(m->bits[i]);
    return count;
}

static double mask_iou(mask a, mask b) {
    int64_t shared = count_shared_pixels(&a, &b);
    int64_t either = count_pixels(&a) + count_pixels(&b) - shared;
    return either ? (double)shared / (double)either : 1;
}

/* Each point counts by its expected score, since the place of an unseen one means little. */
static double point_similarity(besra_agreement *agreement, besra_field_view field, const float *a,
                               const float *b, const besra_detection *box) {
    double area = fmax((double)(box->x2 - box->x1) * (box->y2 - box->y1), 1);
    double sum = 0, weights = 0;
    for (int64_t i = 0; i < field.dims[1]; i++, a += field.dims[2], b += field.dims[2]) {
        double distance = hypotf(a[0] - b[0], a[1] - b[1]), weight = field.dims[2] > 2 ? a[2] : 1;
        keep_larger(&agreement->max_point_distance, distance);
        sum += weight * exp(-distance * distance / (8 * KEYPOINT_SIGMA * KEYPOINT_SIGMA * area));
        weights += weight;
    }
    return weights > 0 ? sum / weights : 1;
}

static const void *row_of(besra_field_view view, size_t row) {
    return (const char *)view.data + view.size / (size_t)view.dims[0] * row;
}

/* The least overlap of their boxes and of whatever else they have. */
static double similarity(besra_agreement *agreement, side expected, size_t expected_row, side found,
                         size_t found_row, double box_iou) {
    static const besra_field fields[] = {BESRA_FIELD_MASK_WINDOWS, BESRA_FIELD_ORIENTED_BOXES,
                                         BESRA_FIELD_KEYPOINTS, BESRA_FIELD_CORNERS_3D};
    const besra_detection *boxes =
        besra_results_rows(expected.results, expected.frame, BESRA_COLUMN_DETECTIONS);
    double least = box_iou;
    for (size_t i = 0; i < BESRA_COUNT(fields); i++) {
        besra_field_view ours = view_of(expected, fields[i]), theirs = view_of(found, fields[i]);
        if (!ours.rank || !theirs.rank || ours.dims[1] != theirs.dims[1]) continue;
        const void *a = row_of(ours, expected_row), *b = row_of(theirs, found_row);
        if (fields[i] == BESRA_FIELD_KEYPOINTS || fields[i] == BESRA_FIELD_CORNERS_3D) {
            least = fmin(least, point_similarity(agreement, ours, a, b, &boxes[expected_row]));
            continue;
        }
        double overlap = fields[i] == BESRA_FIELD_MASK_WINDOWS
                             ? mask_iou(mask_of(expected, a), mask_of(found, b))
                             : besra_probiou(a, b);
        keep_larger(&agreement->max_shape_difference, 1 - overlap);
        least = fmin(least, overlap);
    }
    return least;
}

static besra_status add_detections(besra_agreement *agreement, side expected, side found,
                                   float score_floor, besra_region *scratch, besra_error *error) {
    size_t expected_count = expected.results->frames[expected.frame].row_count;
    size_t found_count = found.results->frames[found.frame].row_count;
    const besra_detection *ours =
        besra_results_rows(expected.results, expected.frame, BESRA_COLUMN_DETECTIONS);
    const besra_detection *theirs =
        besra_results_rows(found.results, found.frame, BESRA_COLUMN_DETECTIONS);
    int32_t *partners = BESRA_NEW(scratch, int32_t, found_count);
    float *ious = BESRA_NEW(scratch, float, found_count);
    bool *is_paired = BESRA_NEW(scratch, bool, expected_count);
    if (!partners || !ious || !is_paired) return BESRA_OUT_OF_MEMORY(error);
    besra_detections_pair(ours, expected_count, theirs, found_count, partners, ious);
    for (size_t i = 0; i < found_count; i++) {
        float score = theirs[i].score;
        float expected_score = partners[i] >= 0 ? ours[partners[i]].score : 0;
        if (partners[i] >= 0) is_paired[partners[i]] = true;
        if (fmaxf(score, expected_score) < score_floor) continue;
        agreement->total += fmaxf(score, expected_score);
        if (partners[i] >= 0)
            agreement->shared +=
                fminf(score, expected_score) *
                similarity(agreement, expected, (size_t)partners[i], found, i, ious[i]);
    }
    for (size_t i = 0; i < expected_count; i++)
        if (!is_paired[i] && ours[i].score >= score_floor) agreement->total += ours[i].score;
    return BESRA_OK;
}

/* ---- Fields of a frame ----------------------------------------------------------------------- */

static void add_class_scores(besra_agreement *agreement, const float *a, const float *b,
                             size_t count) {
    size_t best_a = 0, best_b = 0;
    for (size_t i = 0; i < count; i++) {
        agreement->shared += fminf(a[i], b[i]);
        agreement->total += fmaxf(a[i], b[i]);
        keep_larger(&agreement->max_value_difference, fabsf(a[i] - b[i]));
        if (a[i] > a[best_a]) best_a = i;
        if (b[i] > b[best_b]) best_b = i;
    }
    agreement->classified++;
    agreement->classified_alike += best_a == best_b;
}

/* By each class's IoU, since a share of all pixels would hide a small class that is lost. */
static void add_class_maps(besra_agreement *agreement, const uint8_t *a, const uint8_t *b,
                           size_t count) {
    uint64_t both[MAP_CLASSES] = {0}, either[MAP_CLASSES] = {0};
    for (size_t i = 0; i < count; i++) {
        either[a[i]]++;
        either[b[i]] += a[i] != b[i];
        both[a[i]] += a[i] == b[i];
    }
    agreement->classified += count;
    for (int i = 0; i < MAP_CLASSES; i++) {
        agreement->classified_alike += both[i];
        if ((double)either[i] < LEAST_CLASS_SHARE * (double)count) continue;
        agreement->shared += (double)both[i] / (double)either[i];
        agreement->total++;
    }
}

static void add_alpha(besra_agreement *agreement, const uint8_t *a, const uint8_t *b,
                      size_t count) {
    uint64_t lesser = 0, greater = 0;
    int largest = 0;
    for (size_t i = 0; i < count; i++) {
        lesser += BESRA_MIN(a[i], b[i]);
        greater += BESRA_MAX(a[i], b[i]);
        largest = BESRA_MAX(largest, BESRA_MAX(a[i], b[i]) - BESRA_MIN(a[i], b[i]));
    }
    agreement->shared += (double)lesser / UINT8_MAX / (double)count;
    agreement->total += (double)greater / UINT8_MAX / (double)count;
    keep_larger(&agreement->max_value_difference, (double)largest / UINT8_MAX);
}

/* Against how much the depth varies, since its offset and its units are the model's own. */
static void add_depth(besra_agreement *agreement, const float *a, const float *b, size_t count) {
    double mean = 0, spread = 0, difference = 0;
    for (size_t i = 0; i < count; i++) mean += a[i] / (double)count;
    for (size_t i = 0; i < count; i++) {
        spread += fabs(a[i] - mean);
        difference += fabsf(a[i] - b[i]);
        keep_larger(&agreement->max_value_difference, fabsf(a[i] - b[i]));
    }
    agreement->shared += difference > 0 ? spread / (spread + difference) : 1;
    agreement->total++;
}

static besra_status add_frame_field(besra_agreement *agreement, side expected, side found,
                                    besra_field field, besra_error *error) {
    besra_field_view a = view_of(expected, field), b = view_of(found, field);
    if (!a.size || !b.size) {
        agreement->total += a.size || b.size;
        return BESRA_OK;
    }
    BESRA_REQUIRE(error, a.size == b.size,
                  "the two results have %zu and %zu bytes of scores or maps; expected models with "
                  "the same classes, on the same picture",
                  a.size, b.size);
    size_t count = a.type == BESRA_F32 ? a.size / sizeof(float) : a.size;
    if (field == BESRA_FIELD_CLASS_SCORES) add_class_scores(agreement, a.data, b.data, count);
    if (field == BESRA_FIELD_CLASS_MAP) add_class_maps(agreement, a.data, b.data, count);
    if (field == BESRA_FIELD_ALPHA) add_alpha(agreement, a.data, b.data, count);
    if (field == BESRA_FIELD_DEPTH) add_depth(agreement, a.data, b.data, count);
    return BESRA_OK;
}

besra_status besra_agreement_add(besra_agreement *agreement, const besra_results *expected,
                                 size_t expected_frame, const besra_results *found,
                                 size_t found_frame, float score_floor, besra_error *error) {
    static const besra_field frame_fields[] = {BESRA_FIELD_CLASS_SCORES, BESRA_FIELD_CLASS_MAP,
                                               BESRA_FIELD_ALPHA, BESRA_FIELD_DEPTH};
    BESRA_REQUIRE_POINTER(error, agreement);
    BESRA_REQUIRE(error,
                  expected && found && expected_frame < expected->frame_count &&
                      found_frame < found->frame_count,
                  "%s: results are NULL, or lack the frame", __func__);
    side ours = {.results = expected, .frame = expected_frame};
    side theirs = {.results = found, .frame = found_frame};
    for (size_t i = 0; i < BESRA_COUNT(frame_fields); i++)
        BESRA_TRY(add_frame_field(agreement, ours, theirs, frame_fields[i], error));
    besra_region scratch = {0};
    besra_status status = add_detections(agreement, ours, theirs, score_floor, &scratch, error);
    besra_region_free(&scratch);
    return status;
}
