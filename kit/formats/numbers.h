/* Rounds numbers to the decimals that the formats show. Printing a result with up to
 * KIT_PRINTED_DIGITS significant digits gives exactly those decimals. */
#ifndef KIT_FORMATS_NUMBERS_H
#define KIT_FORMATS_NUMBERS_H

#include <float.h>

enum { KIT_PRINTED_DIGITS = DBL_DIG };

/* To 0 to 12 places after the point. */
double kit_round_places(double value, int places);
/* The fewest digits, from seven, that read back as the same float: 0.93, not 0.930000007. */
double kit_round_float(float value);

#endif
