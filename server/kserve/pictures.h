/* Inference from pictures to results. */
#ifndef SERVER_KSERVE_PICTURES_H
#define SERVER_KSERVE_PICTURES_H

#include "server/kserve/message.h"

#define KSERVE_PICTURE_INPUT "image"

/* An object with the `inputs` and `outputs` of the metadata. NULL if memory ran out. */
json_t *kserve_pictures_signature(const server_model *model);
/* For a request with one input. */
bool kserve_infer_pictures(server_call *call, server_model *model, const kserve_request *request);

#endif
