/* `besra serve`: models behind HTTP. docs/serving.md describes the routes. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "server/model.h"

typedef struct server server;

/* The first four are as in besra_http_options. */
typedef struct {
    const char *address;
    const besra_access *access;
    size_t max_body;
    uint32_t max_connections;
    size_t max_queue;    /* Pictures in hand, for each model. */
    uint64_t max_pixels; /* As the models' pipelines have it. */
} server_options;

/* Binds the address, so that a wrong one is refused before models are loaded. Close the server
 * whether these fail or not. */
besra_status server_open(const server_options *options, server **out, besra_error *error);
/* The first is the default. */
besra_status server_add_model(server *s, const server_model_options *options, besra_error *error);
besra_status server_start(server *s, besra_error *error);
const char *server_url(const server *s);
/* It fails once a device has. */
besra_status server_check(const server *s, besra_error *error);
/* Answers the requests in hand first. NULL is allowed. */
void server_close(server *s);

#endif
