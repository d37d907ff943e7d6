/* One HTTP request, with its redirects, and with more tries while the server is busy. */
#ifndef HUB_HTTP_H
#define HUB_HTTP_H

#include <besra/kit/job.h>

#include "hub/text.h"

typedef struct {
    long status;
    uint64_t size;   /* Of the whole file; 0 if unknown. */
    uint64_t offset; /* Where in the file the body begins. */
    char etag[128];
    bool is_from_hub; /* It named a commit, so its ETag is a checksum. */
    bool may_resume;  /* The request was granted, so asking again may bring what is missing. */
} hub_response;

typedef struct {
    const char *url;
    uint64_t offset; /* Asks for the file from here on. */
    /* Takes each piece of a successful response. NULL asks for the headers alone. */
    besra_status (*receive)(void *context, const hub_response *response, const char *data,
                            size_t size, besra_error *error);
    void *context;
    const besra_observer *observer;
} hub_request;

/* Fails unless the whole of a successful response arrived. The token is sent to the endpoint's
 * scheme, host and port alone. */
besra_status hub_http(const hub_request *request, hub_response *response, besra_error *error);

#endif
