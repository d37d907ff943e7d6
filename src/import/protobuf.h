/* Reading the protobuf wire format, within bounds. Damage fails the build. */
#ifndef BESRA_IMPORT_PROTOBUF_H
#define BESRA_IMPORT_PROTOBUF_H

#include "base/file.h"
#include "graph/build.h"

typedef enum {
    BESRA_WIRE_VARINT = 0,
    BESRA_WIRE_64 = 1,
    BESRA_WIRE_BYTES = 2,
    BESRA_WIRE_32 = 5
} besra_wire_type;

typedef struct {
    uint64_t number, value; /* The value of a fixed-size field is its bits. */
    besra_wire_type type;
    besra_bytes bytes;
} besra_wire_field;

/* Takes the next field off the front of the message. False at its end. */
bool besra_wire_next(besra_builder *b, besra_bytes *message, besra_wire_field *field);
/* The same, passing over fields with other numbers. */
bool besra_wire_next_of(besra_builder *b, besra_bytes *message, uint64_t number,
                        besra_wire_field *field);
int64_t besra_wire_count(besra_builder *b, besra_bytes message, uint64_t number);
/* The last field of that number, as protobuf has it; zeros if there is none. */
besra_wire_field besra_wire_find(besra_builder *b, besra_bytes message, uint64_t number);
const char *besra_wire_text(besra_builder *b, besra_bytes message, uint64_t number);

/* The numbers of a repeated field, packed or not. */
typedef struct {
    besra_bytes message;
    uint64_t number;
    besra_wire_type type;
    besra_bytes packed;
} besra_wire_numbers;
bool besra_wire_next_number(besra_builder *b, besra_wire_numbers *numbers, uint64_t *value);
int64_t besra_wire_count_numbers(besra_builder *b, besra_wire_numbers numbers);

#endif
