/* The pictures that a dataset had before this job. A label file belongs to every picture with its
 * stem, so a new picture must neither replace one of them nor share its stem. */
#ifndef KIT_FORMATS_DATASETS_EARLIER_H
#define KIT_FORMATS_DATASETS_EARLIER_H

#include <dirent.h>

#include "formats/datasets/pictures.h"

/* Start from zeros, which is none. */
typedef struct {
    struct dirent **entries; /* By stem. */
    int count;
} kit_earlier_pictures;

/* A folder that cannot be read has none. */
void kit_earlier_pictures_list(kit_earlier_pictures *pictures, const char *folder);
/* The name of one that has this file's stem, or NULL. */
const char *kit_earlier_namesake(const kit_earlier_pictures *pictures, const char *file_name);
void kit_earlier_pictures_free(kit_earlier_pictures *pictures);

/* BESRA_ERR_EXISTS if the path holds other bytes than these, which were made from `source`. */
besra_status kit_check_same_picture(const char *path, const kit_picture_file *file,
                                    const char *source, besra_error *error);
/* BESRA_ERR_EXISTS if the source lies in a subfolder of the dataset's pictures. Beside its labelled
 * copy, it would count as a picture of nothing. */
besra_status kit_check_outside_subfolders(const char *folder, const char *source,
                                          besra_error *error);

#endif
