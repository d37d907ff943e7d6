#include "int8/histogram.h"

#include "graph/quantise.h"

enum {
    SHIFT = 23 - BESRA_BIN_BITS,
    FINITE_BINS = 255 << BESRA_BIN_BITS,
    OCTAVES_TRIED = 8,
    OCTAVES_COUNTED = 12 /* Below the lowest limit. Smaller numbers add next to no error. */
};

#define LEAST_SCALE 1e-17

static double size_of_bin(int bin) {
    return bin ? besra_bits_float((uint32_t)bin << SHIFT | 1u << (SHIFT - 1)) : 0;
}

void besra_histogram_add(besra_histogram *histogram, const float *numbers, size_t count) {
    for (size_t i = 0; i < count; i++)
        histogram->counts[(besra_float_bits(numbers[i]) & INT32_MAX) >> SHIFT]++;
}

void besra_histogram_merge(besra_histogram *total, const besra_histogram *part) {
    double energy = 0;
    for (int bin = 0; bin < FINITE_BINS; bin++)
        energy += part->counts[bin] * size_of_bin(bin) * size_of_bin(bin);
    for (int bin = 0; bin < FINITE_BINS && energy > 0; bin++)
        total->counts[bin] += part->counts[bin] / energy;
}

static double squared_error(const besra_histogram *histogram, int first, int last, double limit) {
    double scale = limit / INT8_MAX;
    double rounding_error = scale / sqrt(12); /* The deviation of a uniform distribution. */
    double error = 0;
    for (int bin = first; bin <= last; bin++) {
        double size = size_of_bin(bin);
        double miss = rounding_error;
        if (size > limit)
            miss = size - limit;
        else if (size < scale / 2)
            miss = size;
        error += histogram->counts[bin] * miss * miss;
    }
    return error;
}

float besra_histogram_best_scale(const besra_histogram *histogram) {
    int last = FINITE_BINS - 1;
    while (last > 0 && histogram->counts[last] == 0) last--;
    int lowest_limit = BESRA_MAX(last - (OCTAVES_TRIED << BESRA_BIN_BITS), 1);
    int first = BESRA_MAX(lowest_limit - (OCTAVES_COUNTED << BESRA_BIN_BITS), 0);
    double least = INFINITY, best = INT8_MAX;
    for (int bin = lowest_limit; bin <= last; bin++) {
        double error = squared_error(histogram, first, last, size_of_bin(bin));
        if (error < least) {
            least = error;
            best = size_of_bin(bin);
        }
    }
    return (float)fmin(fmax(best / INT8_MAX, LEAST_SCALE), 1 / LEAST_SCALE);
}
