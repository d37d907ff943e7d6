#include "heads/describe.h"

#include <stdarg.h>
#include <stdio.h>

enum { MOST_RUNS = 24 };

static const char *const role_names[BESRA_ROLE_COUNT] = {
    [BESRA_ROLE_UNKNOWN] = "not traced",
    [BESRA_ROLE_CONSTANT] = "constant",
    [BESRA_ROLE_ROW_CONSTANT] = "row number",
    [BESRA_ROLE_RAW] = "raw",
    [BESRA_ROLE_PROBABILITY] = "probability",
    [BESRA_ROLE_BEST_SCORE] = "best score",
    [BESRA_ROLE_CLASS_INDEX] = "class index",
    [BESRA_ROLE_SUM] = "sum of scores",
    [BESRA_ROLE_COMPUTED] = "unexplained",
    [BESRA_ROLE_X] = "x coordinate",
    [BESRA_ROLE_Y] = "y coordinate",
    [BESRA_ROLE_LEFT] = "left",
    [BESRA_ROLE_TOP] = "top",
    [BESRA_ROLE_RIGHT] = "right",
    [BESRA_ROLE_BOTTOM] = "bottom",
    [BESRA_ROLE_CENTRE_X] = "centre x",
    [BESRA_ROLE_CENTRE_Y] = "centre y",
    [BESRA_ROLE_WIDTH] = "width",
    [BESRA_ROLE_HEIGHT] = "height",
    [BESRA_ROLE_OFFSET] = "box offset",
    [BESRA_ROLE_OBJECTNESS] = "objectness",
    [BESRA_ROLE_CLASS] = "class score",
    [BESRA_ROLE_BACKGROUND] = "background",
    [BESRA_ROLE_KEYPOINT] = "keypoint",
    [BESRA_ROLE_ANGLE] = "angle",
    [BESRA_ROLE_DEPTH] = "depth",
    [BESRA_ROLE_ROTATION] = "rotation",
    [BESRA_ROLE_DIMENSION] = "3D size",
    [BESRA_ROLE_MOTION] = "motion",
    [BESRA_ROLE_MASK] = "mask coefficient",
    [BESRA_ROLE_PROTOTYPE] = "mask prototype",
    [BESRA_ROLE_MASK_LOGIT] = "mask logit",
    [BESRA_ROLE_COPY] = "copy",
};

static void add_text(besra_phrase *phrase, const char *text) {
    size_t length = BESRA_MIN(strlen(text), sizeof phrase->text - 1 - phrase->length);
    memcpy(phrase->text + phrase->length, text, length);
    phrase->length += length;
    phrase->text[phrase->length] = '\0';
}

void besra_phrase_add(besra_phrase *phrase, const char *separator, const char *format, ...) {
    char part[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(part, sizeof part, format, arguments);
    va_end(arguments);
    if (phrase->length) add_text(phrase, separator);
    add_text(phrase, part);
}

const char *besra_phrase_keep(besra_builder *b, const besra_phrase *phrase) {
    return memcpy(BESRA_BUILD_NEW(b, char, phrase->length + 1), phrase->text, phrase->length);
}

static const char *name_of(const besra_traced_column *column) {
    bool is_activated = column->passed & (BESRA_PASSED_SIGMOID | BESRA_PASSED_SOFTMAX);
    if (column->role == BESRA_ROLE_CLASS && !is_activated) return "class logit";
    if (column->role == BESRA_ROLE_OBJECTNESS && !is_activated) return "objectness logit";
    return role_names[column->role];
}

static void describe_runs(const besra_traced_column *columns, int64_t count, besra_phrase *phrase) {
    int runs = 0;
    for (int64_t start = 0, end = 1; start < count && runs <= MOST_RUNS; start = end++) {
        const char *name = name_of(&columns[start]);
        while (end < count && name_of(&columns[end]) == name) end++;
        const char *separator = runs ? ", " : " ";
        if (runs++ == MOST_RUNS)
            besra_phrase_add(phrase, separator, "...");
        else if (end - start == 1)
            besra_phrase_add(phrase, separator, "%lld %s", (long long)start, name);
        else
            besra_phrase_add(phrase, separator, "%lld-%lld %s", (long long)start,
                             (long long)end - 1, name);
    }
}

static const besra_traced_column *first_column_of(besra_tables tables, int output) {
    for (const besra_table *table = tables.at; table < tables.at + tables.count; table++)
        BESRA_EACH_COLUMN (column, table)
            if (column->output == output) return column;
    return NULL;
}

void besra_describe_columns(const besra_hints *hints, besra_tables tables, const char *separator,
                            besra_phrase *phrase) {
    for (int i = 0; i < BESRA_MIN(hints->output_count, BESRA_MOST_OUTPUTS); i++) {
        const besra_port *port = &hints->outputs[i];
        besra_phrase_add(phrase, separator, "\"%.40s\"", port->name);
        if (!hints->tail || !hints->tail->is_variable[i])
            besra_phrase_add(phrase, " ", "%s", besra_shape_format(&port->value->shape).text);
        const besra_traced_column *first = first_column_of(tables, i);
        besra_phrase_add(phrase, "", first ? ":" : ": not read");
        if (first) describe_runs(first, first->tensor->shape.dims[2], phrase);
    }
}
