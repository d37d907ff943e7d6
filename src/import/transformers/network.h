/* Building one of the transformers library's networks from its config and its named weights. */
#ifndef BESRA_IMPORT_TRANSFORMERS_NETWORK_H
#define BESRA_IMPORT_TRANSFORMERS_NETWORK_H

#include "import/transformers/config.h"
#include "import/transformers/safetensors.h"

typedef struct {
    besra_builder *b;
    const besra_configs *configs;
    const besra_safetensors *weights;
    bool *is_used; /* For each tensor. One that is left over belongs to something that was not
                      built. */
    int layer_count;
} network;

/* A name that lives as long as the graph. */
const char *network_name(network *n, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool network_has(const network *n, const char *layer);
/* LAYER.PART, which must have this rank; and unless `length` is 0, a first axis so long. */
besra_value *network_tensor(network *n, const char *layer, const char *part, int rank,
                            int64_t length);

/* Keys of a config. An absent one has the library's default. */
double network_number(network *n, const besra_json *config, const char *key, double fallback);
int network_count(network *n, const besra_json *config, const char *key, int fallback);
/* Its place among `choices`, which are separated by |. The first is the default. */
int network_choice(network *n, const besra_json *config, const char *key, const char *choices);
besra_activation network_activation(network *n, const besra_json *config, const char *key);

besra_value *network_linear(network *n, const char *layer, besra_value *x);
besra_value *network_layer_norm(network *n, const char *layer, besra_value *x);
/* Padded to keep its size. `norm` is its batch norm, or NULL if it has a bias. */
besra_value *network_conv(network *n, const char *layer, const char *norm, besra_value *x,
                          int stride, int dilation);

/* The last map of DETR's backbone. */
besra_value *network_resnet(network *n, besra_value *pixels);
/* Gives the logits and the boxes. */
void network_detr(network *n, besra_value *pixels, besra_value **outputs);

#endif
