#include "int8/histogram.h"

enum { POSITIVE, NEGATIVE };
enum {
    SHIFT = 23 - BESRA_BIN_BITS,
    FINITE_BINS = 255 << BESRA_BIN_BITS,
    LIMITS_TRIED = 8 << BESRA_BIN_BITS, /* Eight octaves. */
    /* Below the lowest limit. Smaller numbers add next to no error. */
    BINS_COUNTED = 12 << BESRA_BIN_BITS
};

#define LEAST_SCALE 1e-17

static double size_of_bin(int bin) {
    return bin ? besra_bits_float((uint32_t)bin << SHIFT | 1u << (SHIFT - 1)) : 0;
}

static double count_of_size(const besra_histogram *histogram, int bin) {
    return histogram->counts[POSITIVE][bin] + histogram->counts[NEGATIVE][bin];
}

void besra_histogram_add(besra_histogram *histogram, const float *numbers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint32_t bits = besra_float_bits(numbers[i]);
        histogram->counts[bits > INT32_MAX][(bits & INT32_MAX) >> SHIFT]++;
    }
}

void besra_histogram_merge(besra_histogram *total, const besra_histogram *part) {
    double energy = 0;
    for (int bin = 0; bin < FINITE_BINS; bin++)
        energy += count_of_size(part, bin) * size_of_bin(bin) * size_of_bin(bin);
    for (int sign = POSITIVE; sign <= NEGATIVE && energy > 0; sign++)
        for (int bin = 0; bin < FINITE_BINS; bin++)
            total->counts[sign][bin] += part->counts[sign][bin] / energy;
}

static float usable_scale(double scale) {
    return (float)fmin(fmax(scale, LEAST_SCALE), 1 / LEAST_SCALE);
}

/* The deviation of a uniform distribution. */
static double rounding_error(double scale) { return scale / sqrt(12); }

static double squared_error(const besra_histogram *histogram, int first, int last, double limit) {
    double scale = limit / INT8_MAX;
    double error = 0;
    for (int bin = first; bin <= last; bin++) {
        double size = size_of_bin(bin);
        double miss = rounding_error(scale);
        if (size > limit)
            miss = size - limit;
        else if (size < scale / 2)
            miss = size;
        error += count_of_size(histogram, bin) * miss * miss;
    }
    return error;
}

besra_quantisation besra_histogram_best_symmetric(const besra_histogram *histogram) {
    int last = FINITE_BINS - 1;
    while (last > 0 && count_of_size(histogram, last) == 0) last--;
    int lowest_limit = BESRA_MAX(last - LIMITS_TRIED, 1);
    int first = BESRA_MAX(lowest_limit - BINS_COUNTED, 0);
    double least = INFINITY, best = INT8_MAX;
    for (int bin = lowest_limit; bin <= last; bin++) {
        double error = squared_error(histogram, first, last, size_of_bin(bin));
        if (error < least) {
            least = error;
            best = size_of_bin(bin);
        }
    }
    return (besra_quantisation){.scale = usable_scale(best / INT8_MAX)};
}

/* Where the numbers of one sign could be clipped, from the largest down, and the squared error. */
typedef struct {
    double limits[LIMITS_TRIED], errors[LIMITS_TRIED];
    int count;
    double numbers; /* That are not 0, and so are rounded. */
} clippings;

static void list_clippings(const double *counts, clippings *list) {
    int last = FINITE_BINS - 1;
    while (last > 0 && counts[last] == 0) last--;
    list->count = BESRA_MIN(last + 1, LIMITS_TRIED);
    for (int i = 0; i < list->count; i++) {
        list->limits[i] = size_of_bin(last - i);
        list->errors[i] = 0;
        for (int bin = last - i + 1; bin <= last; bin++) {
            double miss = size_of_bin(bin) - list->limits[i];
            list->errors[i] += counts[bin] * miss * miss;
        }
    }
    list->numbers = 0;
    for (int bin = 1; bin <= last; bin++) list->numbers += counts[bin];
}

besra_quantisation besra_histogram_best_range(const besra_histogram *histogram) {
    clippings above, below;
    list_clippings(histogram->counts[POSITIVE], &above);
    list_clippings(histogram->counts[NEGATIVE], &below);
    double least = INFINITY, bottom = 0, span = 0;
    for (int i = 0; i < above.count; i++) {
        for (int j = 0; j < below.count; j++) {
            double miss = rounding_error((above.limits[i] + below.limits[j]) / UINT8_MAX);
            double error =
                above.errors[i] + below.errors[j] + (above.numbers + below.numbers) * miss * miss;
            if (error >= least) continue;
            least = error;
            bottom = below.limits[j];
            span = above.limits[i] + bottom;
        }
    }
    if (span == 0) return (besra_quantisation){.scale = 1};
    return (besra_quantisation){.scale = usable_scale(span / UINT8_MAX),
                                .zero_point = INT8_MIN + (int32_t)lrint(UINT8_MAX * bottom / span)};
}
