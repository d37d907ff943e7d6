/* Protobuf's text format. It is rewritten as the wire format, so that one reader serves both. */
#ifndef BESRA_IMPORT_TENSORFLOW_TEXT_H
#define BESRA_IMPORT_TENSORFLOW_TEXT_H

#include "import/tensorflow/file.h"

typedef enum {
    TF_TEXT_MESSAGE,
    TF_TEXT_STRING,
    TF_TEXT_INTEGER, /* Or true or false. */
    TF_TEXT_FLOAT,
    TF_TEXT_DOUBLE,
    TF_TEXT_DATA_TYPE,
    TF_TEXT_SKIPPED
} tf_text_kind;

/* A message is a list of fields that ends with a NULL name. If that end is TF_TEXT_SKIPPED, fields
 * that are not listed are passed over; otherwise they are an error. */
typedef struct tf_text_field {
    const char *name;
    int number;
    tf_text_kind kind;
    const struct tf_text_field *message;
} tf_text_field;

extern const tf_text_field tf_graph_def_fields[];

besra_bytes tf_text_to_wire(besra_builder *b, const char *text, const tf_text_field *message);
/* Whether the first field of a text file, in any encoding, has one of these names. */
bool tf_text_starts_with(besra_bytes file, const char *names);

#endif
