/* Reads JSON as it goes by. A tree of half a million detections, or of COCO's polygons, would take
 * far longer than scoring them. After a fault every call gives zeros, so check once, at the end. */
#ifndef CLI_EVAL_JSON_H
#define CLI_EVAL_JSON_H

#include <stdbool.h>
#include <stdint.h>

#include "cli/memory.h"

typedef struct {
    const char *path;
    cli_text text; /* The strings that it returns lie in here. */
    char *at;
    size_t line;
    bool is_first, has_failed;
} eval_json;

/* These say what is wrong. Free json->text.data either way. */
bool eval_json_open(eval_json *json, const char *path);
void eval_json_fail(eval_json *json, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Fails unless the text has ended. Returns an exit status. */
int eval_json_finish(eval_json *json);

/* The next value's first character; 0 at the end. */
char eval_json_peek(eval_json *json);
/* `bracket` is [ or {. `what` names the value in a message. */
void eval_json_enter(eval_json *json, char bracket, const char *what);
/* False, or NULL, after the last of an array or an object, which it then leaves. */
bool eval_json_next_item(eval_json *json);
const char *eval_json_next_key(eval_json *json);

const char *eval_json_string(eval_json *json, const char *what);
/* These also take true, false, and numbers in quotes, as labelling tools write them. */
double eval_json_number(eval_json *json, const char *what);
int64_t eval_json_integer(eval_json *json, const char *what);
void eval_json_box(eval_json *json, const char *what, double box[4]);
void eval_json_skip(eval_json *json);

#endif
