/* What --json prints. */
#ifndef CLI_JSON_H
#define CLI_JSON_H

#include <jansson.h>

/* A JSON string of a name that may hold any bytes. NULL if memory ran out. */
json_t *cli_json_name(const char *name);
/* One line on standard output. It takes the value, and fails for NULL. Returns an exit status. */
int cli_print_json(json_t *value);

#endif
