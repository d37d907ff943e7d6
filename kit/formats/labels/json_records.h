/* Reads JSON as a stream of records, through YAJL. A tree of half a million detections, or of
 * COCO's polygons, would take far longer to build than they take to score. */
#ifndef KIT_FORMATS_LABELS_JSON_RECORDS_H
#define KIT_FORMATS_LABELS_JSON_RECORDS_H

#include <besra/kit/job.h>

#include "base/file.h"

enum { KIT_JSON_MAX_FIELDS = 8 };

/* Numbers may also be true, false or in quotes, as labelling tools write them. */
typedef enum {
    KIT_JSON_TEXT,
    KIT_JSON_NUMBER,
    KIT_JSON_INTEGER,
    KIT_JSON_ID,      /* An integer or a text. */
    KIT_JSON_BOX,     /* A list of four numbers. */
    KIT_JSON_NUMBERS, /* A list of numbers, or of lists of them. */
    KIT_JSON_COUNTS,  /* The same, or a text. */
    KIT_JSON_MASK,    /* The same, or one object. */
    KIT_JSON_RECORDS  /* A list of objects. */
} kit_json_type;

/* What it points to is valid while its record is being taken. */
typedef struct kit_json_value {
    bool is_present;  /* A null is not. */
    const char *text; /* NULL for an id that is an integer. */
    int64_t integer;
    double number, box[4];
    const double *numbers; /* Of all its lists, in turn. */
    size_t count;
    const size_t *list_ends; /* Where each list that has numbers ends among them. */
    size_t list_count;
    const struct kit_json_value *members; /* Of a mask that is an object; otherwise NULL. */
} kit_json_value;

typedef struct kit_json_record kit_json_record;

typedef struct {
    const char *key;
    kit_json_type type;
    bool is_required;
    const kit_json_record *items; /* Of its objects, which may be nested three deep in all. */
} kit_json_field;

/* A kind of object. Keys that it does not list are passed over. */
struct kit_json_record {
    const char *name; /* For messages: "an annotation". */
    /* Called as the object ends, with a value for each field. Its message gets the file and the
     * line in front. May be NULL. */
    besra_status (*take)(void *context, const kit_json_value *values, besra_error *error);
    kit_json_field fields[KIT_JSON_MAX_FIELDS];
};

/* What a file may hold. One of the two may be NULL. */
typedef struct {
    const kit_json_record *in_list; /* One list of these, */
    const kit_json_record *alone;   /* or these, one after another. */
    const char *description;
} kit_json_layout;

besra_status kit_json_read(const char *path, const kit_json_layout *layout, void *context,
                           const besra_observer *observer, besra_error *error);

#endif
