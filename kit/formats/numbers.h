#ifndef KIT_FORMATS_NUMBERS_H
#define KIT_FORMATS_NUMBERS_H

#include "base/text.h"

/* The fewest digits, from seven, that read back as the same float: 0.93, not 0.930000007. What is
 * not finite is "null". */
besra_number_text kit_float_text(float value);

#endif
