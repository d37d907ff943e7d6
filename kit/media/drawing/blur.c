/* Hides objects. A box becomes the means of a few cells, smoothly interpolated, so its detail is
 * gone: no deconvolution brings it back, as it can after a Gaussian blur. */
#include <stdlib.h>

#include "media/drawing/canvas.h"

enum { MOST_CELLS = 5, LEAST_CELL_SIDE = 8 };
/* How much of its size a box gains on each side. A predicted box is less sure than a found one. */
static const float FOUND_MARGIN = 0.1f, MISSED_MARGIN = 0.25f;

typedef struct {
    int columns, rows;
    uint8_t means[MOST_CELLS][MOST_CELLS][MEDIA_RGB_BYTES];
} grid;

static void average_cells(const besra_picture *picture, media_rectangle area, grid *cells) {
    for (int row = 0; row < cells->rows; row++) {
        for (int column = 0; column < cells->columns; column++) {
            media_span x = {.start = (size_t)(area.left + area.width * column / cells->columns),
                            .end =
                                (size_t)(area.left + area.width * (column + 1) / cells->columns)};
            media_span y = {.start = (size_t)(area.top + area.height * row / cells->rows),
                            .end = (size_t)(area.top + area.height * (row + 1) / cells->rows)};
            media_average(picture, x, y, cells->means[row][column]);
        }
    }
}

/* Between which two cells' centres a pixel lies, and the weight of the second, up to 255. */
typedef struct {
    int first, second;
    unsigned weight;
} neighbours;

static neighbours neighbours_of(int pixel, int length, int cell_count) {
    float place = ((float)pixel + 0.5f) * (float)cell_count / (float)length - 0.5f;
    place = BESRA_MAX(place, 0);
    int first = (int)place;
    return (neighbours){.first = first,
                        .second = BESRA_MIN(first + 1, cell_count - 1),
                        .weight = (unsigned)((place - (float)first) * MEDIA_OPAQUE)};
}

static void interpolate(const uint8_t *first, const uint8_t *second, unsigned weight,
                        uint8_t *pixel) {
    memcpy(pixel, first, MEDIA_RGB_BYTES);
    media_blend(pixel, second, weight);
}

static void blur_area(const besra_picture *picture, media_rectangle area) {
    area = media_clip(picture, area);
    if (!area.width) return;
    int side = (int)besra_ceil_div(BESRA_MAX(area.width, area.height), MOST_CELLS);
    side = BESRA_MAX(side, LEAST_CELL_SIDE);
    grid cells = {.columns = (int)besra_ceil_div(area.width, side),
                  .rows = (int)besra_ceil_div(area.height, side)};
    average_cells(picture, area, &cells);
    for (int y = 0; y < area.height; y++) {
        neighbours rows = neighbours_of(y, area.height, cells.rows);
        uint8_t line[MOST_CELLS][MEDIA_RGB_BYTES];
        for (int column = 0; column < cells.columns; column++)
            interpolate(cells.means[rows.first][column], cells.means[rows.second][column],
                        rows.weight, line[column]);
        uint8_t *pixel = media_pixel(picture, (size_t)area.left, (size_t)area.top + (size_t)y);
        for (int x = 0; x < area.width; x++, pixel += MEDIA_RGB_BYTES) {
            neighbours columns = neighbours_of(x, area.width, cells.columns);
            interpolate(line[columns.first], line[columns.second], columns.weight, pixel);
        }
    }
}

static media_rectangle widened(media_point first, media_point last, float margin) {
    float dx = (last.x - first.x) * margin + 1, dy = (last.y - first.y) * margin + 1;
    return media_rectangle_of((media_point){first.x - dx, first.y - dy},
                              (media_point){last.x + dx, last.y + dy});
}

/* It may have gone on as predicted, or have stopped where it was last seen. */
static media_rectangle area_of_missed(const besra_track *track, double time) {
    media_rectangle area = widened((media_point){track->x1, track->y1},
                                   (media_point){track->x2, track->y2}, MISSED_MARGIN);
    float elapsed = (float)(time - track->last_seen);
    int dx = media_to_pixel(track->velocity_x * elapsed);
    int dy = media_to_pixel(track->velocity_y * elapsed);
    return (media_rectangle){.left = area.left - BESRA_MAX(dx, 0),
                             .top = area.top - BESRA_MAX(dy, 0),
                             .width = area.width + abs(dx),
                             .height = area.height + abs(dy)};
}

static bool is_chosen(int32_t class_id, const int32_t *class_ids, size_t count) {
    for (size_t i = 0; class_ids && i < count; i++)
        if (class_ids[i] == class_id) return true;
    return !class_ids;
}

besra_status besra_picture_blur(const besra_picture *picture, const besra_record *record,
                                const int32_t *class_ids, size_t class_count, besra_error *error) {
    besra_record whole;
    BESRA_TRY(media_record_read_for(picture, record, &whole, error));
    for (size_t i = 0; i < whole.count; i++) {
        const besra_detection *box = &whole.detections[i];
        if (!is_chosen(box->class_id, class_ids, class_count)) continue;
        blur_area(picture, widened((media_point){box->x1, box->y1}, (media_point){box->x2, box->y2},
                                   FOUND_MARGIN));
    }
    for (size_t i = 0; i < whole.track_count; i++) {
        const besra_track *track = &whole.tracks[i];
        /* Its detection in this frame may be of another class. */
        bool is_found =
            (size_t)track->detection < whole.count &&
            is_chosen(whole.detections[track->detection].class_id, class_ids, class_count);
        if (!is_found && is_chosen(track->class_id, class_ids, class_count))
            blur_area(picture, area_of_missed(track, whole.time));
    }
    for (size_t i = 0; i < whole.tentative_count; i++)
        if (is_chosen(whole.tentative[i].class_id, class_ids, class_count))
            blur_area(picture, area_of_missed(&whole.tentative[i], whole.time));
    return BESRA_OK;
}
