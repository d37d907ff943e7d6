/* A YAML file, through libyaml. */
#ifndef KIT_FORMATS_LABELS_YAML_FILE_H
#define KIT_FORMATS_LABELS_YAML_FILE_H

#include <yaml.h>

#include "base/error.h"
#include "base/region.h"

typedef struct {
    const char *path;
    yaml_document_t document;
} kit_yaml;

/* Close it only if this succeeds. */
besra_status kit_yaml_open(const char *path, kit_yaml *yaml, besra_error *error);
void kit_yaml_close(kit_yaml *yaml);

/* A value at the top of the file. NULL if it is missing, or is null. */
const yaml_node_t *kit_yaml_get(kit_yaml *yaml, const char *key);
/* Of the values in a list or a mapping. A scalar is a list of itself, and NULL an empty one. */
size_t kit_yaml_count(const yaml_node_t *node);
const yaml_node_t *kit_yaml_item(kit_yaml *yaml, const yaml_node_t *node, size_t index);
/* NULL unless the node is a mapping. */
const yaml_node_t *kit_yaml_key(kit_yaml *yaml, const yaml_node_t *node, size_t index);
/* NULL unless the node is a scalar. */
const char *kit_yaml_text(const yaml_node_t *node);
bool kit_yaml_is_null(const yaml_node_t *node);
bool kit_yaml_number(const yaml_node_t *node, double *number);
/* Whether it is an integer from `least` to `most`. */
bool kit_yaml_integer(const yaml_node_t *node, int least, int most, int *integer);

/* Fails with the node's line, and with what its key should hold. */
besra_status kit_yaml_refuse(const kit_yaml *yaml, const yaml_node_t *node, const char *key,
                             const char *expected, besra_error *error);

#endif
