/* Protobuf's text format. It is rewritten as the wire format, so that one reader serves both. */
#ifndef BESRA_IMPORT_TEXT_PROTO_H
#define BESRA_IMPORT_TEXT_PROTO_H

#include "import/protobuf.h"

typedef enum {
    BESRA_TEXT_MESSAGE,
    BESRA_TEXT_STRING,
    BESRA_TEXT_INTEGER, /* Or true or false. */
    BESRA_TEXT_FLOAT,
    BESRA_TEXT_DOUBLE,
    BESRA_TEXT_ENUM,
    BESRA_TEXT_SKIPPED,
    BESRA_TEXT_ANY
} besra_text_kind;

/* A message is a list of fields that ends with a NULL name. If that end is BESRA_TEXT_SKIPPED,
 * fields that are not listed are passed over; otherwise they are an error. */
typedef struct besra_text_field {
    const char *name;
    int number;
    besra_text_kind kind;
    const struct besra_text_field *message;
    const char *choices; /* An enum's names from 0 up, between |. Any other name gives 0. */
} besra_text_field;

/* For text without a schema. Each field becomes an entry, which has its name, and either the text
 * of its value or a message of further entries. */
extern const besra_text_field besra_any_fields[];
enum { BESRA_ENTRY = 1, BESRA_ENTRY_NAME, BESRA_ENTRY_TEXT, BESRA_ENTRY_MESSAGE };

besra_bytes besra_text_to_wire(besra_builder *b, const char *text, const besra_text_field *message);
/* Whether the first field of a text file, in any encoding, has one of these names. */
bool besra_text_starts_with(besra_bytes file, const char *names);

#endif
