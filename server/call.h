/* What the routes share: the server's state, one request, and ways to read and answer it. */
#ifndef SERVER_CALL_H
#define SERVER_CALL_H

#include <jansson.h>
#include <stdio.h>

#include "server/model.h"

#define SERVER_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SERVER_JSON_TYPE "application/json"

typedef enum { API_BESRA, API_DEEPSTACK, API_KSERVE, API_COUNT } server_api;

typedef struct server {
    size_t max_queue;
    uint64_t max_pixels;
    besra_http *http;
    server_model *models; /* A list, with the default first. */
    pthread_mutex_t painter_lock;
    besra_painter *painter;
    pthread_mutex_t large_json_lock; /* Parsed JSON takes many times its bytes. */
    atomic_uint_fast64_t replies[API_COUNT][STATUS_END];
} server;

typedef struct {
    server *server;
    besra_http_request *request;
    server_api api;
    const char *name; /* The model's name in the path, or NULL. */
    server_failure failure;
} server_call;

/* It replies and returns true, or writes the call's failure and returns false. */
typedef bool server_route(server_call *call);

/* Each of these returns what a route does. `header` may be NULL. */
bool server_reply(server_call *call, const char *type, const besra_http_pair *header,
                  const void *body, size_t size);
/* It takes the value, which is NULL if memory ran out. */
bool server_reply_json(server_call *call, json_t *value);
/* In the form that the call's API has for errors. */
void server_reply_failure(server_call *call, const besra_http_pair *header);

/* Bytes that are printed into memory. Start from zeros, and free `data` either way. */
typedef struct {
    FILE *file;
    char *data;
    size_t size;
} server_buffer;

bool server_buffer_open(server_buffer *buffer, server_failure *failure);
/* Sets data and size. */
bool server_buffer_close(server_buffer *buffer, server_failure *failure);

/* A JSON string of any bytes. NULL if memory ran out. */
json_t *server_json_name(const char *text);

typedef struct {
    char text[32];
} server_label_space;

/* The class's name, or "class 7" in `space`. */
const char *server_label(const besra_record *record, int32_t class_id, server_label_space *space);

/* It fails with the cause once a device has. */
bool server_is_ready(server_call *call);
server_model *server_model_named(const server *s, const char *name, size_t length);
/* NULL is the default model. */
bool server_find_model(server_call *call, const char *name, server_model **model);

/* A value of 0 to 1 as besra_frame has it. `name` is the parameter's, for the message. */
bool server_set_threshold(server_call *call, const char *name, double value, float *threshold);
bool server_read_threshold(server_call *call, const char *name, const char *text, float *threshold);

#endif
