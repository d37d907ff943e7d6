/* The second stage of a detector such as Faster R-CNN. The number of its regions depends on the
 * picture, so it runs in the tail, on constants. */
#include "import/onnx/ops.h"

enum { MOST_BINS = 1024, MOST_SAMPLES = 1 << 16 };

/* One axis of a region, in cells of the map. */
typedef struct {
    float start, bin_size;
    int64_t samples; /* In each bin. */
    int64_t cells;
} region_axis;

typedef struct {
    int64_t low, high;
    float low_weight, high_weight;
} axis_taps;

/* A sample more than a cell outside the map counts as 0. */
static axis_taps taps_of(const region_axis *axis, int64_t bin, int64_t sample) {
    float at = axis->start + (float)bin * axis->bin_size +
               ((float)sample + 0.5f) * axis->bin_size / (float)axis->samples;
    if (!(at >= -1 && at <= (float)axis->cells)) return (axis_taps){0};
    at = besra_clamp(at, 0, (float)(axis->cells - 1));
    int64_t low = (int64_t)at;
    return (axis_taps){.low = low,
                       .high = BESRA_MIN(low + 1, axis->cells - 1),
                       .low_weight = 1 - (at - (float)low),
                       .high_weight = at - (float)low};
}

/* Adds one sample of every channel to its bin. */
static void add_sample(const float *map, besra_shape shape, axis_taps y, axis_taps x, float share,
                       float *bin, int64_t bin_count) {
    int64_t width = shape.dims[BESRA_AXIS_W];
    for (int64_t channel = 0; channel < shape.dims[BESRA_AXIS_C]; channel++) {
        const float *plane = map + channel * shape.dims[BESRA_AXIS_H] * width;
        const float *upper = plane + y.low * width;
        const float *lower = plane + y.high * width;
        float above = x.low_weight * upper[x.low] + x.high_weight * upper[x.high];
        float below = x.low_weight * lower[x.low] + x.high_weight * lower[x.high];
        bin[channel * bin_count] += share * (y.low_weight * above + y.high_weight * below);
    }
}

typedef struct {
    int64_t bins[2], samples; /* Across, then down. No samples is one for each cell. */
    float scale;
    bool is_aligned;
} align_rule;

static region_axis axis_of(besra_builder *b, const align_rule *rule, const float *corners, int axis,
                           int64_t cells) {
    float size = (corners[axis + 2] - corners[axis]) * rule->scale;
    if (!rule->is_aligned) size = fmaxf(size, 1);
    float bin_size = size / (float)rule->bins[axis];
    float samples = rule->samples ? (float)rule->samples : fmaxf(ceilf(bin_size), 0);
    BESRA_SUPPORT(b, samples <= MOST_SAMPLES, "has a region that is %g cells long", size);
    return (region_axis){.start = corners[axis] * rule->scale - (rule->is_aligned ? 0.5f : 0),
                         .bin_size = bin_size,
                         .samples = (int64_t)samples,
                         .cells = cells};
}

static void align_region(besra_builder *b, const align_rule *rule, const float *map,
                         besra_shape shape, const float *corners, float *bins) {
    region_axis x = axis_of(b, rule, corners, 0, shape.dims[BESRA_AXIS_W]);
    region_axis y = axis_of(b, rule, corners, 1, shape.dims[BESRA_AXIS_H]);
    int64_t bin_count = rule->bins[0] * rule->bins[1];
    int64_t samples = x.samples * y.samples;
    besra_build_spend(
        b, (int64_t)fmin((double)(bin_count * samples) * (double)shape.dims[BESRA_AXIS_C], 0x1p62));
    for (int64_t bin = 0; bin < bin_count; bin++)
        for (int64_t sample = 0; sample < samples; sample++)
            add_sample(map, shape, taps_of(&y, bin / rule->bins[0], sample / x.samples),
                       taps_of(&x, bin % rule->bins[0], sample % x.samples), 1 / (float)samples,
                       bins + bin, bin_count);
}

static align_rule read_rule(onnx_translator *t) {
    enum { FIRST_ALIGNED_OPSET = 16 };
    besra_attr_choice(&t->attrs, "mode", "avg");
    bool is_half_pixel = besra_attr_choice(&t->attrs, "coordinate_transformation_mode",
                                           "half_pixel|output_half_pixel") == 0;
    align_rule rule = {.bins = {besra_attr_int(&t->attrs, "output_width", 1),
                                besra_attr_int(&t->attrs, "output_height", 1)},
                       .samples = besra_attr_int(&t->attrs, "sampling_ratio", 0),
                       .scale = besra_attr_real(&t->attrs, "spatial_scale", 1),
                       .is_aligned = is_half_pixel && t->file->opset >= FIRST_ALIGNED_OPSET};
    BESRA_SUPPORT(t->b,
                  BESRA_MIN(rule.bins[0], rule.bins[1]) >= 1 && rule.samples >= 0 &&
                      BESRA_MAX(rule.bins[0], rule.bins[1]) <= MOST_BINS,
                  "expected an output of 1 to %d cells a side, and a `sampling_ratio` from 0 up",
                  MOST_BINS);
    return rule;
}

static void roi_align(onnx_translator *t) {
    const besra_value *maps = onnx_real_input(t, 0, 4);
    const besra_value *regions = onnx_real_input(t, 1, 2);
    besra_ints images = onnx_ints(t, 2, NULL);
    const int64_t *dims = maps->shape.dims;
    BESRA_EXPECT(t->b,
                 maps->shape.rank == 4 && besra_shape_count(&maps->shape) &&
                     besra_shape_count(&regions->shape) == 4 * images.count,
                 "expected a map, and four corners and an image's number for each region");
    align_rule rule = read_rule(t);
    besra_shape shape = {4, {images.count, dims[BESRA_AXIS_C], rule.bins[1], rule.bins[0]}};
    float *bins;
    besra_value *aligned = besra_build_blank(t->b, BESRA_F32, shape, &bins);
    for (int64_t i = 0; i < images.count; i++) {
        int64_t image = besra_checked_index(t->b, images.at[i], dims[BESRA_AXIS_N]);
        align_region(t->b, &rule, (const float *)maps->constant + image * besra_span(maps, 1, 4),
                     maps->shape, (const float *)regions->constant + 4 * i,
                     bins + i * besra_span(aligned, 1, 4));
    }
    onnx_give(t, 0, aligned);
}

const onnx_operator onnx_region_operators[] = {
    {"RoiAlign", roi_align, .constant_inputs = ONNX_INPUTS(0, 2), .limits = "On the CPU; `avg`"},
    {0},
};

/* Separate sums, which the compiler keeps in vectors. */
static float dot(const float *a, const float *b, int64_t length) {
    enum { LANES = 16 };
    float sums[LANES] = {0};
    int64_t i = 0;
    for (; i + LANES <= length; i += LANES)
        for (int lane = 0; lane < LANES; lane++) sums[lane] += a[i + lane] * b[i + lane];
    float sum = 0;
    for (; i < length; i++) sum += a[i] * b[i];
    for (int lane = 0; lane < LANES; lane++) sum += sums[lane];
    return sum;
}

besra_value *onnx_multiply_rows(besra_builder *b, const besra_value *rows,
                                const besra_value *weights) {
    enum { ROWS_IN_CACHE = 8 };
    int64_t count = rows->shape.dims[0];
    int64_t depth = rows->shape.dims[1];
    int64_t filters = weights->shape.dims[0];
    besra_build_spend(b, count * depth * filters);
    float *sums;
    besra_value *product =
        besra_build_blank(b, BESRA_F32, (besra_shape){2, {count, filters}}, &sums);
    for (int64_t first = 0; first < count; first += ROWS_IN_CACHE)
        for (int64_t filter = 0; filter < filters; filter++)
            for (int64_t row = first; row < BESRA_MIN(first + ROWS_IN_CACHE, count); row++)
                sums[row * filters + filter] =
                    dot((const float *)rows->constant + row * depth,
                        (const float *)weights->constant + filter * depth, depth);
    return product;
}
