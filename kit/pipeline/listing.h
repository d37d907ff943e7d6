/* From paths, folders and lists to sources. */
#ifndef KIT_PIPELINE_LISTING_H
#define KIT_PIPELINE_LISTING_H

#include "pipeline/sources.h"

/* Whole lines of a list that come through a pipe. It may change them. */
besra_status pipeline_sources_add_lines(besra_sources *sources, char *lines, besra_error *error);

#endif
