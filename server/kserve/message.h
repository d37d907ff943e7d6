/* The request and the reply of an inference. */
#ifndef SERVER_KSERVE_MESSAGE_H
#define SERVER_KSERVE_MESSAGE_H

#include "server/kserve/tensor.h"

enum { KSERVE_MAX_INPUTS = 16 };

typedef struct {
    json_t *json; /* Without the inputs' `data`. */
    kserve_tensor inputs[KSERVE_MAX_INPUTS];
    size_t input_count;
} kserve_request;

/* Start from zeros, and free it either way. */
bool kserve_request_read(server_call *call, kserve_request *request);
void kserve_request_free(kserve_request *request);
/* One of its own `parameters`, or NULL. */
const json_t *kserve_parameter(const json_t *object, const char *name);
bool kserve_wants_output(const kserve_request *request, const char *name);

/* Gives those of the outputs that were asked for, each in the form that was asked for. */
bool kserve_reply(server_call *call, const kserve_request *request, const kserve_tensor *outputs,
                  size_t count);

#endif
