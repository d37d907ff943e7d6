/* One HTTP request, with its redirects. */
#ifndef HUB_HTTP_H
#define HUB_HTTP_H

#include "hub/common.h"

typedef struct {
    long status;
    uint64_t size;   /* Of the whole file; 0 if unknown. */
    uint64_t offset; /* Where in the file the body begins. */
    char etag[128];
    bool is_from_hub; /* It named a commit, so its ETag is a checksum. */
    bool may_recover; /* The transfer broke in a way that another try could mend. */
} hub_response;

typedef struct {
    const char *url;
    uint64_t offset; /* Asks for the file from here on. */
    /* Takes each piece of a successful response, and returns false to stop. NULL: headers only. */
    bool (*receive)(void *context, const hub_response *response, const char *data, size_t size);
    void *context;
} hub_request;

/* HF_ENDPOINT, without a last slash. HF_TOKEN is sent to its scheme, host and port alone. */
hub_text hub_endpoint(void);
/* False, with the cause, unless the whole of a successful response arrived. */
bool hub_http(const hub_request *request, hub_response *response, besra_error *error);

#endif
