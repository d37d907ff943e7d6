/* The pictures and videos in a folder and below it, by the bytes of their names. */
#ifndef KIT_PIPELINE_FOLDERS_H
#define KIT_PIPELINE_FOLDERS_H

#include "pipeline/sources.h"

/* With keeps_name, the sources' names begin with the folder's own. */
void pipeline_sources_put_folder(besra_sources *sources, const char *folder, bool keeps_name);

#endif
