/* The syntax of a .cfg file: sections of key=value lines. */
#ifndef BESRA_IMPORT_DARKNET_CFG_H
#define BESRA_IMPORT_DARKNET_CFG_H

#include "base/text.h"

enum { BESRA_CFG_MAX_SECTIONS = 4096 };

typedef struct {
    const char *key, *value;
    int line;
} besra_cfg_entry;

typedef struct {
    const char *name; /* Without its brackets. */
    int line;
    besra_cfg_entry *entries;
    int entry_count;
} besra_cfg_section;

typedef struct {
    besra_cfg_section *sections; /* The first is [net]; layer i is section i + 1. */
    int section_count;
} besra_cfg;

besra_status besra_cfg_parse(besra_region *region, besra_bytes file, const char *name,
                             besra_cfg *cfg, besra_error *error);

/* The getters' messages name the key and its line; the caller adds the file and the section.
 * Of repeated keys the first counts, and an empty value counts as absent, as in Darknet. */
const besra_cfg_entry *besra_cfg_find(const besra_cfg_section *section, const char *key);
const char *besra_cfg_string(const besra_cfg_section *section, const char *key,
                             const char *fallback);
besra_status besra_cfg_float(const besra_cfg_section *section, const char *key, float fallback,
                             float *out, besra_error *error);
/* A fraction is cut off, as in Darknet. */
besra_status besra_cfg_int(const besra_cfg_section *section, const char *key, int fallback,
                           int least, int most, int *out, besra_error *error);
besra_status besra_cfg_flag(const besra_cfg_section *section, const char *key, bool *out,
                            besra_error *error);
/* Numbers between commas. *count is 0 if the key is absent. */
besra_status besra_cfg_list(const besra_cfg_section *section, const char *key, besra_region *region,
                            double **out, int *count, besra_error *error);

#endif
