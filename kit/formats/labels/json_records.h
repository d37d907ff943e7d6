/* Reads JSON as a stream of records, through YAJL. A tree of half a million detections, or of
 * COCO's polygons, would take far longer to build than they take to score. */
#ifndef KIT_FORMATS_LABELS_JSON_RECORDS_H
#define KIT_FORMATS_LABELS_JSON_RECORDS_H

#include <besra/kit/job.h>

#include "base/file.h"

enum { KIT_JSON_MAX_FIELDS = 6 };

/* Numbers may also be true, false or in quotes, as labelling tools write them. */
typedef enum {
    KIT_JSON_TEXT,
    KIT_JSON_NUMBER,
    KIT_JSON_INTEGER,
    KIT_JSON_ID,     /* An integer or a text. */
    KIT_JSON_BOX,    /* A list of four numbers. */
    KIT_JSON_RECORDS /* A list of objects. */
} kit_json_type;

typedef struct {
    bool is_present; /* A null is not. */
    const char
        *text; /* Valid while its record is being taken. NULL for an id that is an integer. */
    int64_t integer;
    double number, box[4];
} kit_json_value;

typedef struct kit_json_record kit_json_record;

typedef struct {
    const char *key;
    kit_json_type type;
    bool is_required;
    const kit_json_record *items; /* For KIT_JSON_RECORDS. They have no records inside them. */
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
