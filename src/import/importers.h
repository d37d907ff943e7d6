/* The formats that Besra reads. */
#ifndef BESRA_IMPORT_IMPORTERS_H
#define BESRA_IMPORT_IMPORTERS_H

#include "model/model.h"

/* By the file's content. For any other file, the message says what it is and what to do. */
besra_status besra_find_importer(const char *name, besra_bytes file, const besra_importer **out,
                                 besra_error *error);

#endif
