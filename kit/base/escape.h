/* JSON that holds users' text. The rest of escaping is besra_escape. */
#ifndef BESRA_KIT_BASE_ESCAPE_H
#define BESRA_KIT_BASE_ESCAPE_H

#include <besra/kit/files.h>
#include <jansson.h>

/* A JSON string of any bytes, in the style BESRA_ESCAPE_NAME. NULL if memory ran out. */
json_t *besra_json_name(const char *text);
/* Undoes BESRA_ESCAPE_NAME in place, and returns the text. */
char *besra_unescape_name(char *text);
/* As json_dumps, with \uNNNN for all that a terminal would act on. */
char *besra_json_dump(const json_t *value, size_t flags);

#endif
