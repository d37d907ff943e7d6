/* Saves a job's pictures and results as a labelled dataset. docs/datasets.md describes them. */
#ifndef KIT_FORMATS_DATASETS_DATASET_WRITER_H
#define KIT_FORMATS_DATASETS_DATASET_WRITER_H

#include <besra/kit/formats.h>

typedef struct kit_dataset_writer kit_dataset_writer;

/* Refuses at once what can be known to fail. *out stays NULL if the options ask for no dataset.
 * All that is given must outlive it; `sources` may be NULL. Close it whether this fails or not. */
besra_status kit_dataset_writer_open(const besra_writer_options *options, const besra_model *model,
                                     besra_files *files, besra_sources *sources,
                                     size_t first_source, kit_dataset_writer **out,
                                     besra_error *error);
/* For every item, before anything is drawn on it. `record` is NULL for one without results. A
 * picture that cannot be saved is reported, and added to *failures. These three take NULL. */
besra_status kit_dataset_writer_add(kit_dataset_writer *writer, const besra_item *item,
                                    const besra_record *record, uint64_t *failures,
                                    besra_error *error);
besra_status kit_dataset_writer_finish(kit_dataset_writer *writer, besra_error *error);
void kit_dataset_writer_close(kit_dataset_writer *writer);

#endif
