/* Priors are worked out in double, and rounded once. */
#include "post/priors.h"

#include "post/math.h"

enum { MAX_LIST = 64, MAX_PRIORS = 2000000000 };

/* The same shapes around every cell of a grid. */
typedef struct {
    besra_grid grid;
    double stride[2], offset, unit[2]; /* Corners are divided by the unit. */
    bool clip;
    int shape_count;
    /* Gives shape `index` as a width and a height. */
    void (*shape)(const void *source, int level, int index, double size[2]);
    const void *source;
    int level;
} tiling;

static besra_status lay_out(const tiling *tiles, besra_output priors, size_t *count,
                            besra_error *error) {
    BESRA_REQUIRE(error, tiles->grid.width && tiles->grid.height,
                  "grid is %ux%u; expected at least 1x1", tiles->grid.width, tiles->grid.height);
    BESRA_REQUIRE(error,
                  (double)tiles->grid.width * tiles->grid.height * tiles->shape_count <= MAX_PRIORS,
                  "the number of priors is over the limit of %d for one image", MAX_PRIORS);
    int64_t added = (int64_t)tiles->grid.width * tiles->grid.height * tiles->shape_count;
    size_t first = *count;
    *count += (size_t)added;
    if (!priors.data || priors.size < *count * 4 * sizeof(float)) return BESRA_OK;
    for (int index = 0; index < tiles->shape_count; index++) {
        double size[2];
        tiles->shape(tiles->source, tiles->level, index, size);
        for (int64_t cell = 0; cell < added / tiles->shape_count; cell++) {
            int64_t place[2] = {cell % tiles->grid.width, cell / tiles->grid.width};
            float *out =
                (float *)priors.data + 4 * (first + (size_t)(cell * tiles->shape_count + index));
            for (int i = 0; i < 4; i++) {
                double centre = ((double)place[i % 2] + tiles->offset) * tiles->stride[i % 2];
                out[i] =
                    (float)((centre + size[i % 2] * (i < 2 ? -0.5 : 0.5)) / tiles->unit[i % 2]);
                if (tiles->clip) out[i] = besra_clamp(out[i], 0, 1);
            }
        }
    }
    return BESRA_OK;
}

static besra_status check_room(besra_output priors, size_t count, besra_error *error) {
    BESRA_REQUIRE(error, !priors.data || priors.size >= count * 4 * sizeof(float),
                  "priors.size is %zu; expected at least %zu bytes, for %zu priors", priors.size,
                  count * 4 * sizeof(float), count);
    return BESRA_OK;
}

static besra_status check_list(const char *name, const float *values, uint32_t count,
                               uint32_t least, besra_error *error) {
    BESRA_REQUIRE(error, count >= least && count <= MAX_LIST && (values || !count),
                  "%s has %u values; expected %u to %d", name, values ? count : 0, least, MAX_LIST);
    for (uint32_t i = 0; i < count; i++)
        BESRA_REQUIRE(error, values[i] > 0 && isfinite(values[i]),
                      "%s[%u] is %g; expected a number above 0", name, i, values[i]);
    return BESRA_OK;
}

static void with_ratio(double side, double width_over_height, double size[2]) {
    size[0] = side * sqrt(width_over_height);
    size[1] = side / sqrt(width_over_height);
}

static double level_scale(const besra_grid_anchors *a, int level) {
    if (level == (int)a->level_count) return 1;
    return a->min_size + ((double)a->max_size - a->min_size) * level / (a->level_count - 1);
}

static void grid_anchor_shape(const void *source, int level, int index, double size[2]) {
    const besra_grid_anchors *a = source;
    if (index == (int)a->aspect_ratio_count)
        with_ratio(sqrt(level_scale(a, level) * level_scale(a, level + 1)), 1, size);
    else
        with_ratio(level == 0 && index == 0 ? 0.1 : level_scale(a, level), a->aspect_ratios[index],
                   size);
}

besra_status besra_make_grid_anchors(const besra_grid_anchors *anchors, besra_output priors,
                                     size_t *count, besra_error *error) {
    const besra_grid_anchors a = *anchors;
    *count = 0;
    BESRA_REQUIRE(error, a.grids && a.level_count >= 2 && a.level_count <= MAX_LIST,
                  "level_count is %u; expected 2 to %d, and as many grids", a.level_count,
                  MAX_LIST);
    BESRA_REQUIRE(error, a.min_size > 0 && a.max_size >= a.min_size && isfinite(a.max_size),
                  "min_size and max_size are %g and %g; expected such as 0.2 and 0.95", a.min_size,
                  a.max_size);
    BESRA_REQUIRE(error, !a.reserved, "reserved is %u; expected 0", a.reserved);
    BESRA_TRY(check_list("aspect_ratios", a.aspect_ratios, a.aspect_ratio_count, 3, error));
    for (int level = 0; level < (int)a.level_count; level++) {
        besra_grid grid = a.grids[level];
        tiling tiles = {.grid = grid,
                        .stride = {1 / fmax(grid.width, 1), 1 / fmax(grid.height, 1)},
                        .offset = 0.5,
                        .unit = {1, 1},
                        .shape_count = level ? (int)a.aspect_ratio_count + 1 : 3,
                        .shape = grid_anchor_shape,
                        .source = &a,
                        .level = level};
        BESRA_TRY(lay_out(&tiles, priors, count, error));
    }
    return check_room(priors, *count, error);
}

typedef struct {
    const besra_prior_boxes *boxes;
    double ratios[2 * MAX_LIST]; /* Without 1 and without repeats. */
    int ratio_count, squares;
} prior_box_shapes;

static void add_ratio(prior_box_shapes *shapes, double ratio) {
    bool is_new = fabs(ratio - 1) >= 1e-6;
    for (int i = 0; i < shapes->ratio_count; i++) is_new &= fabs(ratio - shapes->ratios[i]) >= 1e-6;
    if (is_new) shapes->ratios[shapes->ratio_count++] = ratio;
}

static void prior_box_shape(const void *source, int level, int index, double size[2]) {
    (void)level;
    const prior_box_shapes *shapes = source;
    int per_size = shapes->squares + shapes->ratio_count, which = index % per_size;
    double side = shapes->boxes->min_sizes[index / per_size];
    if (which == 1 && shapes->squares == 2)
        side = sqrt(side * shapes->boxes->max_sizes[index / per_size]);
    with_ratio(side, which < shapes->squares ? 1 : shapes->ratios[which - shapes->squares], size);
}

besra_status besra_make_prior_boxes(const besra_prior_boxes *boxes, besra_output priors,
                                    size_t *count, besra_error *error) {
    const besra_prior_boxes b = *boxes;
    *count = 0;
    BESRA_TRY(check_list("min_sizes", b.min_sizes, b.size_count, 1, error));
    BESRA_TRY(check_list("aspect_ratios", b.aspect_ratios, b.aspect_ratio_count, 0, error));
    for (uint32_t i = 0; b.max_sizes && i < b.size_count; i++)
        BESRA_REQUIRE(error, b.max_sizes[i] > b.min_sizes[i],
                      "max_sizes[%u] is %g; expected more than min_sizes[%u], %g", i,
                      b.max_sizes[i], i, b.min_sizes[i]);
    BESRA_REQUIRE(error, b.image.width && b.image.height,
                  "image is %ux%u; expected the network's input size", b.image.width,
                  b.image.height);
    BESRA_REQUIRE(error, b.step_x >= 0 && b.step_y >= 0 && isfinite(b.offset),
                  "step_x, step_y and offset are %g, %g and %g; expected steps from 0 up", b.step_x,
                  b.step_y, b.offset);
    prior_box_shapes shapes = {.boxes = &b, .squares = b.max_sizes ? 2 : 1};
    for (uint32_t i = 0; i < b.aspect_ratio_count; i++) {
        add_ratio(&shapes, b.aspect_ratios[i]);
        if (b.flip) add_ratio(&shapes, 1.0 / b.aspect_ratios[i]);
    }
    tiling tiles = {.grid = b.grid,
                    .stride = {b.step_x, b.step_y},
                    .offset = b.offset,
                    .unit = {b.image.width, b.image.height},
                    .clip = b.clip != 0,
                    .shape_count = (int)b.size_count * (shapes.squares + shapes.ratio_count),
                    .shape = prior_box_shape,
                    .source = &shapes};
    if (b.step_x == 0 || b.step_y == 0) {
        tiles.stride[0] = b.image.width / fmax(b.grid.width, 1);
        tiles.stride[1] = b.image.height / fmax(b.grid.height, 1);
    }
    BESRA_TRY(lay_out(&tiles, priors, count, error));
    return check_room(priors, *count, error);
}

static void retina_shape(const void *source, int level, int index, double size[2]) {
    (void)level;
    const besra_retina_anchors *a = source;
    with_ratio(a->sizes[(uint32_t)index % a->size_count],
               1.0 / a->aspect_ratios[(uint32_t)index / a->size_count], size);
    for (int axis = 0; a->round && axis < 2; axis++) size[axis] = 2 * nearbyint(size[axis] / 2);
}

besra_status besra_make_retina_anchors(const besra_retina_anchors *anchors, besra_output priors,
                                       size_t *count, besra_error *error) {
    const besra_retina_anchors a = *anchors;
    *count = 0;
    BESRA_TRY(check_list("sizes", a.sizes, a.size_count, 1, error));
    BESRA_TRY(check_list("aspect_ratios", a.aspect_ratios, a.aspect_ratio_count, 1, error));
    BESRA_REQUIRE(error, a.step_x > 0 && a.step_y > 0 && isfinite(a.offset),
                  "step_x, step_y and offset are %g, %g and %g; expected steps above 0", a.step_x,
                  a.step_y, a.offset);
    BESRA_REQUIRE(error, !a.reserved, "reserved is %u; expected 0", a.reserved);
    tiling tiles = {.grid = a.grid,
                    .stride = {a.step_x, a.step_y},
                    .offset = a.offset,
                    .unit = {1, 1},
                    .shape_count = (int)(a.size_count * a.aspect_ratio_count),
                    .shape = retina_shape,
                    .source = &a};
    BESRA_TRY(lay_out(&tiles, priors, count, error));
    return check_room(priors, *count, error);
}
