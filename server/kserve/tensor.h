/* A tensor of KServe's protocol, and its two forms: JSON, and Triton's binary extension. */
#ifndef SERVER_KSERVE_TENSOR_H
#define SERVER_KSERVE_TENSOR_H

#include "server/call.h"

/* Beside the values of besra_type: strings, each after its length as four little-endian bytes. */
enum { KSERVE_BYTES = -1 };

typedef struct {
    const char *name;
    besra_type type;
    uint32_t rank;
    int64_t dims[BESRA_MAX_RANK]; /* In metadata, -1 is any. */
    const void *data;             /* In the binary form. Aligned, unless it is bytes or strings. */
    size_t size;
    void *owned; /* To free. */
} kserve_tensor;

const char *kserve_type_name(besra_type type); /* "FP32" */
/* Its name, datatype and shape. */
json_t *kserve_tensor_describe(const kserve_tensor *tensor);

/* One of a request's `inputs`. Binary data is taken from the start of *binary. The name is the
 * JSON's. Free `owned` either way. */
bool kserve_tensor_read(const json_t *json, const uint8_t **binary, size_t *binary_size,
                        kserve_tensor *tensor, server_failure *failure);
/* The elements, as a flat JSON array. */
void kserve_tensor_print(const kserve_tensor *tensor, FILE *to);

/* For well-formed strings: gives the one at *at, and moves on. */
const char *kserve_next_string(const uint8_t **at, size_t *size);
void kserve_write_string(const void *text, size_t size, FILE *to);

#endif
