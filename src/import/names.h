/* Class names: from a .names file or a label map, through a .data file, or found beside the model.
 */
#ifndef BESRA_IMPORT_NAMES_H
#define BESRA_IMPORT_NAMES_H

#include "model/model.h"

/* Takes the names that the options or the settings give, or else those that the file held, or else
 * looks beside `path`. The model's head must be known. */
besra_status besra_model_find_names(besra_model *model, const char *path,
                                    const besra_model_options *options, besra_error *error);
/* Takes the names that the model's own file holds, one a line. `text` and `source` last as long as
 * the model. Names that do not fit the head get a warning. */
besra_status besra_model_take_names(besra_model *model, char *text, const char *source,
                                    besra_error *error);
/* One name for each class, from a .names or .data file; NULL where it is blank. */
besra_status besra_names_read(besra_region *region, const char *path, int class_count,
                              const char ***names, besra_error *error);

#endif
