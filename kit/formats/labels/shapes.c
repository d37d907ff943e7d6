#include "formats/labels/shapes.h"

#include <besra/kit/record.h>
#include <stdlib.h>

#include "base/portable.h"

enum { RLE_SIZE, RLE_COUNTS };

const kit_json_record kit_rle_record = {
    .name = "a mask",
    .fields = {[RLE_SIZE] = {"size", KIT_JSON_NUMBERS, .is_required = true},
               [RLE_COUNTS] = {"counts", KIT_JSON_COUNTS, .is_required = true}},
};

static besra_status add_mask(kit_dataset *d, uint32_t width, uint32_t height, kit_labelled_box *box,
                             besra_error *error) {
    box->mask = BESRA_NEW(&d->strings, kit_runs, 1);
    if (!box->mask) return BESRA_OUT_OF_MEMORY(error);
    *box->mask = (kit_runs){.width = width, .height = height};
    return BESRA_OK;
}

besra_status kit_set_polygon_mask(kit_dataset *d, kit_polygons polygons,
                                  const kit_dataset_image *image, kit_labelled_box *box,
                                  besra_error *error) {
    if (!polygons.count || !image || !image->width || !image->height) return BESRA_OK;
    BESRA_TRY(add_mask(d, image->width, image->height, box, error));
    return kit_runs_from_polygons(&d->strings, polygons, box->mask, error);
}

besra_status kit_set_json_mask(kit_dataset *d, const kit_json_value *value,
                               const kit_dataset_image *image, kit_labelled_box *box,
                               besra_error *error) {
    if (!value->members) {
        kit_polygons polygons = {
            .numbers = value->numbers, .ends = value->list_ends, .count = value->list_count};
        return kit_set_polygon_mask(d, polygons, image, box, error);
    }
    const kit_json_value *size = &value->members[RLE_SIZE], *counts = &value->members[RLE_COUNTS];
    if (size->count != 2)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "a mask's size has %zu numbers; expected the height and the width",
                          size->count);
    BESRA_TRY(
        add_mask(d, kit_side_of(size->numbers[1]), kit_side_of(size->numbers[0]), box, error));
    if (counts->text) return kit_runs_from_text(&d->strings, counts->text, box->mask, error);
    return kit_runs_from_counts(&d->strings, counts->numbers, counts->count, box->mask, error);
}

besra_status kit_set_model_mask(kit_dataset *d, const besra_mask *mask,
                                const kit_dataset_image *image, kit_labelled_box *box,
                                besra_error *error) {
    char *text;
    BESRA_TRY(add_mask(d, image->width, image->height, box, error));
    BESRA_TRY(besra_mask_encode(mask, image->width, image->height, &text, error));
    besra_status status = kit_runs_from_text(&d->strings, text, box->mask, error);
    free(text);
    return status;
}

besra_status kit_set_keypoints(kit_dataset *d, const double *numbers, size_t count,
                               kit_labelled_box *box, besra_error *error) {
    if (!count) return BESRA_OK;
    if (count % KIT_KEYPOINT_NUMBERS)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "\"keypoints\" has %zu numbers; expected three for each point", count);
    box->keypoints = besra_region_copy(&d->strings, numbers, count * sizeof *numbers);
    box->keypoint_count = (uint32_t)(count / KIT_KEYPOINT_NUMBERS);
    return box->keypoints ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

besra_status kit_set_oriented_box(kit_dataset *d, const float *numbers, kit_labelled_box *box,
                                  besra_error *error) {
    box->oriented = besra_region_copy(&d->strings, numbers, KIT_ORIENTED_NUMBERS * sizeof *numbers);
    return box->oriented ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

void kit_box_around(const double *numbers, size_t count, size_t stride, double box[4]) {
    for (size_t axis = 0; axis < 2; axis++) {
        double low = INFINITY, high = -INFINITY;
        for (size_t i = axis; i < count; i += stride) {
            low = fmin(low, numbers[i]);
            high = fmax(high, numbers[i]);
        }
        box[axis] = low;
        box[axis + 2] = high - low;
    }
}

/* Returns its area. */
static double enclose_at_angle(const double *corners, double angle, float *oriented) {
    double c = cos(angle), s = sin(angle), rotated[KIT_CORNER_NUMBERS], box[4];
    for (int i = 0; i < KIT_CORNER_NUMBERS; i += 2) {
        rotated[i] = c * corners[i] + s * corners[i + 1];
        rotated[i + 1] = c * corners[i + 1] - s * corners[i];
    }
    kit_box_around(rotated, KIT_CORNER_NUMBERS, 2, box);
    double x = box[0] + box[2] / 2, y = box[1] + box[3] / 2;
    const double numbers[KIT_ORIENTED_NUMBERS] = {c * x - s * y, s * x + c * y, box[2], box[3],
                                                  angle};
    for (int i = 0; i < KIT_ORIENTED_NUMBERS; i++) oriented[i] = (float)numbers[i];
    return box[2] * box[3];
}

/* One side of the smallest rectangle passes through two of the corners. */
besra_status kit_set_corners(kit_dataset *d, const double *corners, kit_labelled_box *box,
                             besra_error *error) {
    float best[KIT_ORIENTED_NUMBERS] = {0}, tried[KIT_ORIENTED_NUMBERS];
    double least_area = INFINITY;
    for (int i = 0; i < KIT_CORNER_NUMBERS; i += 2) {
        for (int j = i + 2; j < KIT_CORNER_NUMBERS; j += 2) {
            double angle = atan2(corners[j + 1] - corners[i + 1], corners[j] - corners[i]);
            double area = enclose_at_angle(corners, angle, tried);
            if (area >= least_area) continue;
            least_area = area;
            memcpy(best, tried, sizeof best);
        }
    }
    return kit_set_oriented_box(d, best, box, error);
}
