/* A node's attributes, in any format. One that is never asked for fails the import, since it may
 * change the result. */
#ifndef BESRA_IMPORT_ATTRIBUTES_H
#define BESRA_IMPORT_ATTRIBUTES_H

#include "graph/build.h"

enum { BESRA_MAX_ATTRIBUTES = 64 }; /* For one node. */

/* One number is a list of one. Each list is there both as integers and as reals. */
typedef struct {
    const char *name, *text;
    int64_t *ints;
    float *reals;
    int64_t count;
    bool is_real;
    void *tensor, *graph; /* As the format has them, or NULL. */
} besra_attribute;

/* For parsers. */
void besra_attribute_resize(besra_builder *b, besra_attribute *attribute, int64_t count);
void besra_attribute_set_int(besra_attribute *attribute, int64_t index, int64_t value);
void besra_attribute_set_real(besra_attribute *attribute, int64_t index, float value);

/* The attributes of the node that is being translated. */
typedef struct {
    besra_builder *b;
    const besra_attribute *list;
    int count;
    uint64_t read; /* A bit for each. */
} besra_attributes;

/* NULL if the node lacks it. This is also how an attribute without effect is passed over. */
const besra_attribute *besra_attr(besra_attributes *a, const char *name);
int64_t besra_attr_int(besra_attributes *a, const char *name, int64_t fallback);
int32_t besra_attr_int32(besra_attributes *a, const char *name, int32_t fallback);
float besra_attr_real(besra_attributes *a, const char *name, float fallback);
/* Its place among `choices`, which are separated by |. The first is the default. */
int besra_attr_choice(besra_attributes *a, const char *name, const char *choices);
/* Fails for an attribute that was not read, unless it is among `harmless`, which may be NULL. */
void besra_attrs_finish(const besra_attributes *a, const char *harmless);

#endif
