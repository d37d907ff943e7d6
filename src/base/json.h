/* JSON, as a tree in a region. */
#ifndef BESRA_BASE_JSON_H
#define BESRA_BASE_JSON_H

#include "base/text.h"

typedef enum {
    BESRA_JSON_NULL,
    BESRA_JSON_BOOL,
    BESRA_JSON_NUMBER,
    BESRA_JSON_STRING,
    BESRA_JSON_LIST,
    BESRA_JSON_OBJECT
} besra_json_kind;

typedef struct besra_json besra_json;
struct besra_json {
    besra_json_kind kind;
    const char *key;  /* In an object; otherwise "". */
    const char *text; /* Of a string; otherwise "". */
    double number;    /* True is 1. Python's NaN and Infinity are read too. */
    int count;
    const besra_json *first, *next;
};

#define BESRA_EACH_JSON(item, parent)                                                              \
    for (const besra_json *(item) = (parent) ? (parent)->first : NULL; (item);                     \
         (item) = (item)->next)

/* The tree's strings are written over `text`. The top must be an object. */
besra_status besra_json_parse(besra_region *region, char *text, const besra_json **out,
                              besra_error *error);
besra_status besra_json_read(besra_region *region, const char *path, const besra_json **out,
                             besra_error *error);
/* NULL if the object is NULL, or lacks the key, or has null for it. */
const besra_json *besra_json_get(const besra_json *object, const char *key);

#endif
