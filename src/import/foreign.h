/* The model formats that Besra does not read. */
#ifndef BESRA_IMPORT_FOREIGN_H
#define BESRA_IMPORT_FOREIGN_H

#include "base/file.h"

/* What the file is, and how to get one that Besra reads; or NULL if it is none of them. `file` may
 * be just its start. */
const char *besra_foreign_model(const char *path, besra_bytes file);

#endif
