#ifndef BESRA_IMPORT_TFLITE_INFLATE_H
#define BESRA_IMPORT_TFLITE_INFLATE_H

#include <stdbool.h>

#include "base/file.h"

/* Unpacks a raw DEFLATE stream (RFC 1951). False unless it is intact, and gives exactly `size`
 * bytes. */
bool besra_inflate(besra_bytes packed, uint8_t *to, size_t size);

#endif
