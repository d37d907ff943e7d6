/* The YAML that PyYAML's dump writes, as a tree like JSON's: block and flow collections, scalars on
 * one line, anchors and aliases. */
#ifndef BESRA_BASE_YAML_H
#define BESRA_BASE_YAML_H

#include "base/json.h"

/* The text is changed. A scalar that is not quoted keeps its text, even if it is a number. */
besra_status besra_yaml_parse(besra_region *region, char *text, const besra_json **out,
                              besra_error *error);

#endif
