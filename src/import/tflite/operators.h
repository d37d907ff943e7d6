/* TensorFlow Lite's operators, and the node that each becomes. */
#ifndef BESRA_IMPORT_TFLITE_OPERATORS_H
#define BESRA_IMPORT_TFLITE_OPERATORS_H

#include "import/tflite/file.h"

typedef enum {
    LITE_NO_OPTION,
    LITE_INT,
    LITE_BYTE,
    LITE_REAL,
    LITE_INTS,
    LITE_PADDING,
    LITE_SIDES,     /* A width in its slot and a height in the next, as a list for NHWC. */
    LITE_ACTIVATION /* It becomes a node of its own. */
} lite_option_kind;

typedef struct {
    int slot;
    lite_option_kind kind;
    const char *attribute; /* NULL: it becomes a constant, which is the node's last input. */
} lite_option;

typedef enum {
    LITE_PLAIN,
    LITE_COPY,  /* It changes only how numbers are stored. */
    LITE_CONV,  /* Its second input is filters, and its third a bias. */
    LITE_LAYER, /* Any other with weights. */
    LITE_CAST,
    LITE_CHOICE,
    LITE_FLEX_OPTIONS,
    LITE_STRUCT_OPTIONS /* Its custom options are integers in a row. */
} lite_role;

enum { LITE_MOST_OPTIONS = 6 };

typedef struct {
    const char *name; /* A builtin's, as in the schema; or a custom operator's. */
    const char *op;   /* TensorFlow's; or NULL for one of the same name in lite_..._operators. */
    lite_option options[LITE_MOST_OPTIONS];
    lite_role role;
} lite_operator;

/* Of an entry of the model's operator codes. */
const char *lite_operator_name(flat_table code);
const lite_operator *lite_operator_named(const char *name); /* Or NULL. */

#endif
