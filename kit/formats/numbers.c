#include "formats/numbers.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* Pixels and scores lie in this range, where a float times each power of ten below is exact. */
#define USUAL_MIN 1e-4
#define USUAL_MAX 1e6
enum { MIN_DIGITS = 7 };

/* Trying each length with printf and strtof would hold a GPU's results back, so usual values are
 * rounded by arithmetic and printed as an integer. */
besra_number_text kit_float_text(float value) {
    static const double powers[] = {1,   1e1, 1e2, 1e3,  1e4,  1e5, 1e6,
                                    1e7, 1e8, 1e9, 1e10, 1e11, 1e12};
    double size = fabsf(value);
    if (!isfinite(size)) return (besra_number_text){.text = "null"};
    if (value == 0 && !signbit(value)) return (besra_number_text){.text = "0"};
    if (size < USUAL_MIN || size >= USUAL_MAX) return besra_text_of_float(value);
    int places = 0;
    while (size * powers[places] < USUAL_MAX) places++;
    for (int count = MIN_DIGITS; count < FLT_DECIMAL_DIG; count++) {
        if ((float)(nearbyint(size * powers[places]) / powers[places]) == size) break;
        places++;
    }
    long digits = lrint(size * powers[places]);
    while (places > 0 && digits % 10 == 0) {
        digits /= 10;
        places--;
    }
    besra_number_text number;
    int length = snprintf(number.text, sizeof number.text, "%.*ld", places + 1,
                          value < 0 ? -digits : digits);
    if (places == 0) return number;
    char *point = number.text + length - places;
    memmove(point + 1, point, (size_t)places + 1);
    *point = '.';
    return number;
}
