/* The zip archive that is appended to a .tflite file. */
#ifndef BESRA_IMPORT_TFLITE_ZIP_H
#define BESRA_IMPORT_TFLITE_ZIP_H

#include "base/file.h"
#include "graph/build.h"

enum { LITE_MAX_PACKED_TEXT = 4 << 20 };

/* The UTF-8 text of a file in it. NULL if there is no archive, or no such file. */
char *lite_packed_text(besra_builder *b, besra_bytes file, const char *name);
/* Whether the file has the start of that one, and then ends before its archive does. */
bool lite_has_cut_text(besra_builder *b, besra_bytes file, const char *name);

#endif
