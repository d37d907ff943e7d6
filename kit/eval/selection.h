/* Choosing a few pictures that stand for a long list. */
#ifndef KIT_EVAL_SELECTION_H
#define KIT_EVAL_SELECTION_H

#include <besra/kit/files.h>
#include <besra/kit/pipeline.h>

typedef besra_status kit_source_visitor(void *context, const besra_source *source,
                                        besra_error *error);

/* Visits up to max_pictures pictures, evenly from all over the list, and every source that is no
 * picture. Unless `files` is NULL, it protects every file in the list, chosen or not. */
besra_status kit_select_pictures(besra_sources *sources, size_t max_pictures, besra_files *files,
                                 kit_source_visitor *visit, void *context, besra_error *error);

#endif
