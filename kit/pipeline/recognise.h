/* What a regular file is, by its content and its name. */
#ifndef KIT_PIPELINE_RECOGNISE_H
#define KIT_PIPELINE_RECOGNISE_H

#include <stdbool.h>

#include "base/file.h"

typedef enum {
    FILE_PICTURE,
    FILE_VIDEO,
    FILE_TEXT,       /* Or an empty file. */
    FILE_UNREADABLE, /* errno says why. */
    FILE_OTHER
} pipeline_file_kind;

/* With trusts_jpeg_names, a .jpg file is not opened, which saves a large job much time. The decoder
 * refuses one that is no single picture. */
pipeline_file_kind pipeline_recognise_file(const char *path, bool trusts_jpeg_names);
bool pipeline_is_list_name(const char *path);
/* Whether the first bytes are text in any encoding, and not the header of a picture or a video. */
bool pipeline_is_text(besra_bytes start);

#endif
