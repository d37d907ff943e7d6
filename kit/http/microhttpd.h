/* libmicrohttpd, which is loaded on first use: linking it, with its TLS, would slow every start. */
#ifndef KIT_HTTP_MICROHTTPD_H
#define KIT_HTTP_MICROHTTPD_H

#include <microhttpd.h>

#include "base/library.h"

#define HTTP_CALLS(X)                                                                              \
    X(MHD_add_response_header)                                                                     \
    X(MHD_create_response_from_buffer)                                                             \
    X(MHD_create_response_from_callback)                                                           \
    X(MHD_destroy_response)                                                                        \
    X(MHD_get_connection_info)                                                                     \
    X(MHD_get_connection_values)                                                                   \
    X(MHD_lookup_connection_value)                                                                 \
    X(MHD_queue_response)                                                                          \
    X(MHD_quiesce_daemon)                                                                          \
    X(MHD_set_connection_option)                                                                   \
    X(MHD_set_response_options)                                                                    \
    X(MHD_start_daemon)                                                                            \
    X(MHD_stop_daemon)

typedef struct {
    HTTP_CALLS(KIT_LIBRARY_POINTER)
} http_calls;

/* An int before version 0.9.71, and an enum since. */
typedef __typeof__(MHD_queue_response(NULL, 0, NULL)) http_result;

besra_status http_load(http_calls *calls, besra_error *error);

#endif
