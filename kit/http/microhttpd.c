#include "http/microhttpd.h"

#include <string.h>

KIT_LIBRARY(microhttpd, HTTP_CALLS, "libmicrohttpd.so.12", "libmicrohttpd12")

besra_status http_load(http_calls *calls, besra_error *error) {
    besra_status status = load_microhttpd(error);
    if (status != BESRA_OK) {
        besra_error_prefix(error, "the HTTP server");
        return status;
    }
    memcpy(calls, &microhttpd, sizeof *calls);
    return BESRA_OK;
}
