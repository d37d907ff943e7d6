#include "cli/json.h"

#include <besra/kit/files.h>
#include <float.h>
#include <stdlib.h>

#include "cli/terminal.h"

json_t *cli_json_name(const char *name) {
    char *escaped = besra_escape(name, BESRA_ESCAPE_NAME);
    json_t *string = json_string(escaped);
    free(escaped);
    return string;
}

int cli_print_json(json_t *value) {
    /* In ASCII, nothing in a name can act on a terminal. */
    char *text =
        json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(FLT_DECIMAL_DIG));
    json_decref(value);
    if (!text) return cli_say(EXIT_FAILED, "out of memory");
    puts(text);
    free(text);
    return EXIT_DONE;
}
