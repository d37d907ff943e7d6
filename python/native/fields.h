/* The API's structs as dicts. A table names the members that Python may use; the compiler gives
 * each one's place and type from the header. */
#ifndef PYTHON_FIELDS_H
#define PYTHON_FIELDS_H

#include "native.h"

#include <besra/post.h>
#include <besra/track.h>

/* What Python gives for each. */
typedef enum {
    FIELD_U32,
    FIELD_I32, /* An int; or a word, if the field has choices. */
    FIELD_U64,
    FIELD_FLOAT,
    FIELD_DOUBLE,
    FIELD_FLOATS,     /* A sequence that fills the array. */
    FIELD_CHARACTERS, /* Only read. */
    FIELD_TEXT,       /* A str, bytes or a path. */
    FIELD_TEXTS,      /* A list of those. */
    FIELD_POINTER,    /* An address, bytes, or a dense NumPy array. */
    FIELD_SPAN,       /* An address and a size, or a dense NumPy array. */
    FIELD_GRID        /* A width and a height. */
} field_kind;

/* A table ends with a NULL name. */
typedef struct {
    const char *name;
    size_t offset, size;
    field_kind kind;
    const choice *choices;
} field;

/* A table's file defines STRUCT as the type that it describes. */
#define MEMBER(member) (((STRUCT *)NULL)->member)
// clang-format off
#define KIND_OF(member) _Generic(MEMBER(member),                                                   \
    uint32_t: FIELD_U32, int32_t: FIELD_I32, uint64_t: FIELD_U64,                                  \
    float: FIELD_FLOAT, double: FIELD_DOUBLE, float *: FIELD_FLOATS,                               \
    char *: FIELD_CHARACTERS, const char *: FIELD_TEXT, const char *const *: FIELD_TEXTS,          \
    void *: FIELD_POINTER, const float *: FIELD_POINTER, const int32_t *: FIELD_POINTER,           \
    const int64_t *: FIELD_POINTER, const besra_grid *: FIELD_POINTER,                             \
    const uint8_t *: FIELD_POINTER, const besra_track *: FIELD_POINTER,                            \
    const besra_event *: FIELD_POINTER, const besra_count *: FIELD_POINTER,                        \
    besra_input: FIELD_SPAN, besra_output: FIELD_SPAN, besra_grid: FIELD_GRID)
#define NAMED_CHOICE(key, member, table)                                                           \
    {.name = (key), .offset = offsetof(STRUCT, member),                                            \
     .size = sizeof(__typeof__(MEMBER(member))), .kind = KIND_OF(member), .choices = (table)}
// clang-format on
#define CHOICE(member, table) NAMED_CHOICE(#member, member, table)
#define NAMED(key, member) NAMED_CHOICE(key, member, NULL)
#define FIELD(member) NAMED(#member, member)

/* Sets the members that the dict names, unless to None. What they point to lasts as long as the
 * dict and `alive`, a list. Without text or lists among the fields, `alive` may be NULL. */
bool fields_write(const field *fields, PyObject *dict, void *target, PyObject *alive);
/* A dict of the numbers, choices and texts. */
PyObject *fields_read(const field *fields, const void *source);

/* The same conversions, for a single value. `name` is for messages. */
bool read_choice(const char *name, PyObject *word, const choice *choices, int32_t *value);
bool read_integer(const char *name, PyObject *number, int64_t least, int64_t most, int64_t *value);
bool read_texts(PyObject *list, const char *const **texts, PyObject *alive);
/* Adds a new reference to the list, and gives it back borrowed. NULL stays NULL. */
PyObject *keep_in(PyObject *alive, PyObject *object);
/* Zeroed memory that lasts as long as the list. */
void *allocate_in(PyObject *alive, size_t count, size_t size);

#endif
