#include "track/camera.h"

#include <complex.h>
#include <stdlib.h>

#include "base/portable.h"

enum {
    FINE_SIDE = 320, /* The longer side of the grey copy. */
    COARSENESS = 4,  /* Of a second copy, on which the whole picture's shift is found first. */
    SAMPLES = 3,     /* Along each side of a pixel of the copy. */
    BLOCK = 16,
    BLOCK_REACH = 6,
    MOST_BLOCKS = (FINE_SIDE / BLOCK) * (FINE_SIDE / BLOCK),
    LEAST_CONTRAST = BLOCK * BLOCK / 4, /* By which a match must beat the places beside it. */
    TRIALS = 64,
    LEAST_AGREEING = 6
};
#define COARSE_REACH 0.25    /* Of each side. */
#define AGREEMENT 0.75       /* In the copy's pixels. */
#define MOST_DISTORTION 0.25 /* Turn and zoom together. */
#define OBJECT_SHARE 0.5f    /* Of the best score: weaker boxes do not hide the background. */

typedef struct {
    int width, height;
    uint8_t pixels[FINE_SIDE][FINE_SIDE];
} plane;

struct besra_camera {
    uint32_t width, height; /* Of the upright picture. */
    int latest;
    plane fine[2], coarse[2];
};

/* ---- The grey copies ------------------------------------------------------------------------- */

/* How the upright picture's axes run through the stored pixels. */
typedef struct {
    bool is_transposed, mirrors_x, mirrors_y;
} upright_axes;

static const upright_axes AXES_BY_ORIENTATION[] = {
    [2] = {false, true, false}, [3] = {false, true, true}, [4] = {false, false, true},
    [5] = {true, false, false}, [6] = {true, true, false}, [7] = {true, true, true},
    [8] = {true, false, true}};

/* The offsets in bytes of the samples along one upright axis. */
static void place_samples(uint32_t size, size_t stride, bool is_mirrored, int count,
                          size_t *offsets) {
    for (int i = 0; i < count; i++) {
        size_t pixel = (size_t)((i + 0.5) * size / count);
        offsets[i] = (is_mirrored ? size - 1 - pixel : pixel) * stride;
    }
}

/* Green stands for the brightness of RGB. */
static void copy_fine(const besra_camera *camera, const besra_frame *frame, size_t pixel,
                      plane *to) {
    uint32_t longer = BESRA_MAX(camera->width, camera->height);
    double scale = BESRA_MIN((double)FINE_SIDE / longer, 1);
    to->width = (int)(camera->width * scale);
    to->height = (int)(camera->height * scale);
    upright_axes axes = AXES_BY_ORIENTATION[frame->orientation];
    size_t xs[FINE_SIDE * SAMPLES] = {0}, ys[FINE_SIDE * SAMPLES] = {0};
    place_samples(camera->width, axes.is_transposed ? frame->stride : pixel, axes.mirrors_x,
                  to->width * SAMPLES, xs);
    place_samples(camera->height, axes.is_transposed ? pixel : frame->stride, axes.mirrors_y,
                  to->height * SAMPLES, ys);
    const uint8_t *data = (const uint8_t *)frame->data + (pixel > 1);
    for (int y = 0; y < to->height; y++)
        for (int x = 0; x < to->width; x++) {
            int sum = 0;
            for (int i = 0; i < SAMPLES; i++)
                for (int j = 0; j < SAMPLES; j++)
                    sum += data[ys[y * SAMPLES + i] + xs[x * SAMPLES + j]];
            to->pixels[y][x] = (uint8_t)(sum / (SAMPLES * SAMPLES));
        }
}

static void copy_coarse(const plane *fine, plane *to) {
    to->width = fine->width / COARSENESS;
    to->height = fine->height / COARSENESS;
    for (int y = 0; y < to->height; y++)
        for (int x = 0; x < to->width; x++) {
            int sum = 0;
            for (int i = 0; i < COARSENESS; i++)
                for (int j = 0; j < COARSENESS; j++)
                    sum += fine->pixels[y * COARSENESS + i][x * COARSENESS + j];
            to->pixels[y][x] = (uint8_t)(sum / (COARSENESS * COARSENESS));
        }
}

/* ---- Matching -------------------------------------------------------------------------------- */

typedef struct {
    int x, y;
} offset;

/* The sum of absolute differences between a rectangle of `now` and the one that it came from. */
static inline int difference(const plane *before, const plane *now, offset at, offset size,
                             offset shift) {
    int sum = 0;
    for (int y = at.y; y < at.y + size.y; y++) {
        const uint8_t *a = &now->pixels[y][at.x];
        const uint8_t *b = &before->pixels[y - shift.y][at.x - shift.x];
        for (int x = 0; x < size.x; x++) sum += abs(a[x] - b[x]);
    }
    return sum;
}

/* In the fine copy's pixels. Of shifts that are as good, none at all is preferred. */
static offset whole_shift(const plane *before, const plane *now) {
    offset reach = {(int)(now->width * COARSE_REACH), (int)(now->height * COARSE_REACH)};
    offset best = {0, 0};
    double least = INFINITY;
    for (int y = -reach.y; y <= reach.y; y++)
        for (int x = -reach.x; x <= reach.x; x++) {
            offset at = {BESRA_MAX(x, 0), BESRA_MAX(y, 0)};
            offset size = {now->width - abs(x), now->height - abs(y)};
            double mean =
                difference(before, now, at, size, (offset){x, y}) / ((double)size.x * size.y);
            if (mean > least || (mean == least && (x || y))) continue;
            least = mean;
            best = (offset){x * COARSENESS, y * COARSENESS};
        }
    return best;
}

/* Points are complex numbers, so that a turn and zoom is one product. */
typedef struct {
    double complex from, to;
} match;

/* The tip of the V through three differences, of which the middle is the least. */
static double refine(int left, int middle, int right) {
    return (left - right) / (2.0 * (BESRA_MAX(left, right) - middle));
}

static bool match_block(const plane *before, const plane *now, offset at, offset guess,
                        match *found) {
    enum { SIDE = 2 * BLOCK_REACH + 1 };
    offset source = {at.x - guess.x, at.y - guess.y};
    if (source.x < BLOCK_REACH || source.x + BLOCK + BLOCK_REACH > now->width ||
        source.y < BLOCK_REACH || source.y + BLOCK + BLOCK_REACH > now->height)
        return false;
    offset first = {guess.x - BLOCK_REACH, guess.y - BLOCK_REACH};
    int sums[SIDE][SIDE];
    offset best = {0, 0};
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++) {
            sums[y][x] = difference(before, now, at, (offset){BLOCK, BLOCK},
                                    (offset){first.x + x, first.y + y});
            if (sums[y][x] < sums[best.y][best.x]) best = (offset){x, y};
        }
    if (best.x == 0 || best.y == 0 || best.x == SIDE - 1 || best.y == SIDE - 1) return false;
    int least = sums[best.y][best.x];
    int left = sums[best.y][best.x - 1], right = sums[best.y][best.x + 1];
    int above = sums[best.y - 1][best.x], below = sums[best.y + 1][best.x];
    if (BESRA_MAX(left, right) - least < LEAST_CONTRAST ||
        BESRA_MAX(above, below) - least < LEAST_CONTRAST)
        return false;
    found->to = at.x + BLOCK / 2.0 + (at.y + BLOCK / 2.0) * I;
    double shift_x = first.x + best.x + refine(left, least, right);
    double shift_y = first.y + best.y + refine(above, least, below);
    found->from = found->to - (shift_x + shift_y * I);
    return true;
}

static bool is_on_object(const besra_detection *detections, size_t count, float x, float y) {
    float best = 0, best_here = 0;
    for (const besra_detection *d = detections; d < detections + count; d++) {
        best = BESRA_MAX(best, d->score);
        if (x > d->x1 && x < d->x2 && y > d->y1 && y < d->y2)
            best_here = BESRA_MAX(best_here, d->score);
    }
    return best_here > OBJECT_SHARE * best;
}

/* ---- Fitting --------------------------------------------------------------------------------- */

/* to = factor * from + shift */
typedef struct {
    double complex factor, shift;
} similarity;

static double squared_length(double complex z) { return creal(z) * creal(z) + cimag(z) * cimag(z); }

/* By least squares. */
static similarity fit(const match *matches, int count) {
    double complex from = 0, to = 0, product = 0;
    double spread = 0;
    for (int i = 0; i < count; i++) {
        from += matches[i].from / count;
        to += matches[i].to / count;
    }
    for (int i = 0; i < count; i++) {
        product += (matches[i].to - to) * conj(matches[i].from - from);
        spread += squared_length(matches[i].from - from);
    }
    return (similarity){.factor = product / spread, .shift = to - product / spread * from};
}

static int select_agreeing(const match *matches, int count, similarity s, match *agreeing) {
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (squared_length(s.factor * matches[i].from + s.shift - matches[i].to) <
            AGREEMENT * AGREEMENT)
            agreeing[kept++] = matches[i];
    return kept;
}

/* RANSAC, with pairs that are fixed and far apart, so that the outcome can be repeated. */
static similarity fit_most(const match *matches, int count) {
    similarity best = {.factor = 1};
    if (count < LEAST_AGREEING) return best;
    match agreeing[MOST_BLOCKS];
    int most = LEAST_AGREEING - 1;
    for (int trial = 0; trial < TRIALS; trial++) {
        int first = trial * count / TRIALS;
        const match pair[] = {matches[first], matches[(first + count / 2) % count]};
        int kept = select_agreeing(matches, count, fit(pair, 2), agreeing);
        if (kept <= most) continue;
        similarity s = fit(agreeing, kept);
        if (!(cabs(s.factor - 1) < MOST_DISTORTION)) continue;
        most = kept;
        best = s;
    }
    return best;
}

static void estimate(const besra_camera *camera, const besra_detection *detections, size_t count,
                     float *motion) {
    const plane *now = &camera->fine[camera->latest], *before = &camera->fine[!camera->latest];
    if (now->width < BLOCK || now->height < BLOCK) return;
    float x_scale = (float)camera->width / (float)now->width;
    float y_scale = (float)camera->height / (float)now->height;
    offset guess = whole_shift(&camera->coarse[!camera->latest], &camera->coarse[camera->latest]);
    match matches[MOST_BLOCKS];
    int match_count = 0;
    for (int y = BLOCK / 2; y + BLOCK <= now->height; y += BLOCK)
        for (int x = BLOCK / 2; x + BLOCK <= now->width; x += BLOCK)
            if (!is_on_object(detections, count, ((float)x + BLOCK / 2.0f) * x_scale,
                              ((float)y + BLOCK / 2.0f) * y_scale))
                match_count +=
                    match_block(before, now, (offset){x, y}, guess, &matches[match_count]);
    similarity s = fit_most(matches, match_count);
    motion[0] = motion[4] = (float)creal(s.factor);
    motion[1] = (float)-cimag(s.factor) * x_scale / y_scale;
    motion[3] = (float)cimag(s.factor) * y_scale / x_scale;
    motion[2] = (float)creal(s.shift) * x_scale;
    motion[5] = (float)cimag(s.shift) * y_scale;
}

besra_status besra_camera_follow(besra_camera **camera, const besra_frame *frame, size_t pixel_size,
                                 const besra_detection *detections, size_t count, float *motion,
                                 besra_error *error) {
    if (!*camera) *camera = calloc(1, sizeof **camera);
    besra_camera *c = *camera;
    if (!c) return BESRA_OUT_OF_MEMORY(error);
    bool is_transposed = AXES_BY_ORIENTATION[frame->orientation].is_transposed;
    uint32_t width = is_transposed ? frame->height : frame->width;
    uint32_t height = is_transposed ? frame->width : frame->height;
    bool is_alike = width == c->width && height == c->height;
    c->width = width;
    c->height = height;
    c->latest = !c->latest;
    copy_fine(c, frame, pixel_size, &c->fine[c->latest]);
    copy_coarse(&c->fine[c->latest], &c->coarse[c->latest]);
    memcpy(motion, (const float[]){1, 0, 0, 0, 1, 0}, 6 * sizeof *motion);
    if (is_alike) estimate(c, detections, count, motion);
    return BESRA_OK;
}
