/* Inference from tensors to tensors: the network alone, one request at a time. */
#ifndef SERVER_KSERVE_RAW_H
#define SERVER_KSERVE_RAW_H

#include "server/kserve/message.h"

/* An object with the `inputs` and `outputs` of the metadata, at the model's own shapes. NULL after
 * a failure. */
json_t *kserve_raw_signature(server_model *model, server_failure *failure);
bool kserve_infer_raw(server_call *call, server_model *model, const kserve_request *request);

#endif
