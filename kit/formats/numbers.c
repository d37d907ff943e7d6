#include "formats/numbers.h"

#include <math.h>

#include "base/text.h"

static const double powers_of_ten[] = {1,   1e1, 1e2, 1e3,  1e4,  1e5, 1e6,
                                       1e7, 1e8, 1e9, 1e10, 1e11, 1e12};

double kit_round_places(double value, int places) {
    return nearbyint(value * powers_of_ten[places]) / powers_of_ten[places];
}

/* Pixels and scores lie in a range where a float times such a power is exact. Elsewhere it takes
 * printing and reading, which costs ten times as much. */
double kit_round_float(float value) {
    double size = fabsf(value);
    if (size == 0 || !isfinite(size)) return value;
    double rounded = value;
    if (size < 1e-4 || size >= 1e6) {
        besra_text_number(besra_text_of_float(value).text, &rounded);
        return rounded;
    }
    int places = 0;
    while (size * powers_of_ten[places] < 1e6) places++;
    for (int digits = 7; digits <= FLT_DECIMAL_DIG; digits++) {
        rounded = kit_round_places(value, places++);
        if ((float)rounded == value) break;
    }
    return rounded;
}
