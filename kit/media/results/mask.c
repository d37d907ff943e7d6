/* A mask's area and its outline. Each boundary, of a part or of a hole, is followed along the edges
 * between pixels. The middles of those edges make a polygon, as in marching squares, which is then
 * thinned by sleeve fitting (Zhao and Saalfeld, 1997) in one pass. */
#include "media/results/mask.h"

#include "base/array.h"
#include "base/portable.h"

/* The polygon passes pixels' centres at 0.354 or more, so thinning moves none to its other side. */
static const double TOLERANCE = 0.35;

uint64_t media_mask_area(const besra_mask *mask) {
    uint64_t area = 0;
    for (int64_t row = 0; row < mask->height; row++)
        for (int64_t word = 0; word * MEDIA_MASK_WORD_BITS < mask->width; word++)
            area += (uint64_t)__builtin_popcount(media_mask_word(mask, word, row));
    return area;
}

typedef struct {
    const besra_mask *mask;
    uint32_t *visited; /* A bit for each pixel whose top edge has been followed. */
    size_t words;      /* In a row of those. */
    media_polygon boundary, whole;
    media_polygon entries; /* Where the polygon entered each boundary, to go back by. */
} tracer;

/* From a pixel's top left corner, with the mask on the right. Diagonal neighbours are joined. */
static besra_status follow(tracer *t, int64_t start_x, int64_t start_y, besra_error *error) {
    /* East, south, west and north; and the pixel ahead of a corner, on the right. */
    static const int steps[4][2] = {{1, 0}, {0, 1}, {-1, 0}, {0, -1}};
    static const int ahead[4][2] = {{0, 0}, {-1, 0}, {-1, -1}, {0, -1}};
    int64_t x = start_x, y = start_y;
    int heading = 0;
    t->boundary.count = 0;
    do {
        if (heading == 0)
            t->visited[(size_t)y * t->words + (size_t)x / MEDIA_MASK_WORD_BITS] |=
                1u << x % MEDIA_MASK_WORD_BITS;
        media_point middle = {.x = (float)(t->mask->x + x) + (float)steps[heading][0] / 2,
                              .y = (float)(t->mask->y + y) + (float)steps[heading][1] / 2};
        BESRA_TRY(KIT_APPEND(t->boundary.points, t->boundary.count, middle, error));
        x += steps[heading][0];
        y += steps[heading][1];
        int left = (heading + 3) % 4;
        if (media_mask_has(t->mask, x + ahead[left][0], y + ahead[left][1]))
            heading = left;
        else if (!media_mask_has(t->mask, x + ahead[heading][0], y + ahead[heading][1]))
            heading = (heading + 1) % 4;
    } while (x != start_x || y != start_y || heading != 0);
    return BESRA_OK;
}

/* The furthest point to which a line from points[first] passes close to all those between. The
 * index may be the count, which is point 0 again. */
static size_t end_of_line(const media_polygon *ring, size_t first) {
    media_point from = ring->points[first];
    double least = -M_PI, greatest = M_PI, first_angle = 0, reach = 0;
    size_t last = first;
    for (; last < ring->count; last++) {
        media_point to = ring->points[(last + 1) % ring->count];
        double dx = to.x - from.x, dy = to.y - from.y;
        double distance = hypot(dx, dy);
        double angle = atan2(dy, dx);
        if (last == first) first_angle = angle;
        angle = remainder(angle - first_angle, 2 * M_PI);
        if (distance <= reach || angle < least || angle > greatest) break;
        double spread = asin(TOLERANCE / distance);
        least = fmax(least, angle - spread);
        greatest = fmin(greatest, angle + spread);
        reach = distance;
    }
    return last;
}

static void thin(media_polygon *ring) {
    enum { LEAST_TO_THIN = 9 };
    if (ring->count < LEAST_TO_THIN) return;
    size_t kept = 0;
    for (size_t at = 0; at < ring->count; at = end_of_line(ring, at))
        ring->points[kept++] = ring->points[at];
    ring->count = kept;
}

static size_t nearest(const media_polygon *ring, media_point to) {
    size_t best = 0;
    float least = INFINITY;
    for (size_t i = 0; i < ring->count; i++) {
        float distance = hypotf(ring->points[i].x - to.x, ring->points[i].y - to.y);
        if (distance < least) best = i;
        least = fminf(least, distance);
    }
    return best;
}

/* Goes once round the boundary, from the point nearest to where the polygon is. */
static besra_status add_boundary(tracer *t, besra_error *error) {
    const media_polygon *ring = &t->boundary;
    size_t entry = t->whole.count ? nearest(ring, t->whole.points[t->whole.count - 1]) : 0;
    for (size_t i = 0; i <= ring->count; i++)
        BESRA_TRY(KIT_APPEND(t->whole.points, t->whole.count,
                             ring->points[(entry + i) % ring->count], error));
    return KIT_APPEND(t->entries.points, t->entries.count, ring->points[entry], error);
}

static besra_status trace(tracer *t, besra_error *error) {
    for (int64_t row = 0; row < t->mask->height; row++) {
        for (int64_t word = 0; word < (int64_t)t->words; word++) {
            uint32_t tops =
                media_mask_word(t->mask, word, row) & ~media_mask_word(t->mask, word, row - 1);
            while ((tops &= ~t->visited[(size_t)row * t->words + (size_t)word])) {
                BESRA_TRY(follow(t, word * MEDIA_MASK_WORD_BITS + __builtin_ctz(tops), row, error));
                thin(&t->boundary);
                BESRA_TRY(add_boundary(t, error));
            }
        }
    }
    for (size_t i = t->entries.count; i-- > 1;)
        BESRA_TRY(KIT_APPEND(t->whole.points, t->whole.count, t->entries.points[i - 1], error));
    if (t->whole.count) t->whole.count--; /* It has come back to its first point. */
    return BESRA_OK;
}

besra_status media_mask_polygon(const besra_mask *mask, media_polygon *polygon,
                                besra_error *error) {
    tracer t = {.mask = mask, .words = media_mask_stride(mask->width) / sizeof(uint32_t)};
    t.visited = calloc(t.words * mask->height + 1, sizeof *t.visited);
    besra_status status = t.visited ? trace(&t, error) : BESRA_OUT_OF_MEMORY(error);
    free(t.visited);
    free(t.boundary.points);
    free(t.entries.points);
    if (status != BESRA_OK) free(t.whole.points);
    *polygon = status == BESRA_OK ? t.whole : (media_polygon){0};
    return status;
}
