/* Reading FlatBuffers and FlexBuffers, within bounds. Damage fails the build. */
#ifndef BESRA_IMPORT_TFLITE_FLATBUFFER_H
#define BESRA_IMPORT_TFLITE_FLATBUFFER_H

#include "base/file.h"
#include "import/attributes.h"

/* A table that is not there has every field's default, so it can be read like any other. */
typedef struct {
    besra_builder *b;
    besra_bytes buffer;
    size_t at; /* 0 if it is not there. */
} flat_table;

typedef struct {
    flat_table first; /* Where its items start. */
    size_t item_size;
    int64_t count;
} flat_list;

enum { FLAT_BYTE = 1, FLAT_SHORT = 2, FLAT_INT = 4, FLAT_LONG = 8, FLAT_REFERENCE = 4 };

besra_bytes flat_part(besra_builder *b, besra_bytes buffer, uint64_t at, uint64_t size);
/* Little-endian, of 1 to 8 bytes. */
uint64_t flat_unsigned(besra_builder *b, besra_bytes buffer, uint64_t at, size_t size);

flat_table flat_root(besra_builder *b, besra_bytes buffer);
flat_table flat_child(flat_table table, int slot);
int64_t flat_int(flat_table table, int slot, size_t size, int64_t fallback); /* Signed. */
float flat_real(flat_table table, int slot);
flat_list flat_list_in(flat_table table, int slot, size_t item_size);
besra_bytes flat_bytes(flat_table table, int slot);
const char *flat_text(flat_table table, int slot); /* A copy, cut to 1023 bytes. */

/* An index outside the list is damage too. */
flat_table flat_table_at(flat_list list, int64_t index);
int64_t flat_int_at(flat_list list, int64_t index);
float flat_real_at(flat_list list, int64_t index);

/* Gives an attribute for each number in a FlexBuffers map, and returns how many. `attributes`
 * holds BESRA_MAX_ATTRIBUTES. Any other value gives one without numbers. */
int flex_read_map(besra_builder *b, besra_bytes buffer, besra_attribute *attributes);

#endif
