#include "import/transformers/network.h"

#include <stdarg.h>
#include <stdio.h>

#include "graph/norm.h"

enum { LONGEST_NAME = 200, LARGEST_COUNT = 1 << 16 };
#define NORM_EPSILON 1e-5f

const char *network_name(network *n, const char *format, ...) {
    char *name = BESRA_BUILD_NEW(n->b, char, LONGEST_NAME);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, LONGEST_NAME, format, arguments);
    va_end(arguments);
    return name;
}

/* Without a part, any tensor of the layer. */
static int find(const network *n, const char *layer, const char *part) {
    char wanted[2 * LONGEST_NAME];
    snprintf(wanted, sizeof wanted, "%s.%s", layer, part ? part : "");
    const besra_stored_tensor *tensors = n->weights->tensors;
    int first = 0;
    int end = n->weights->count;
    while (first < end) {
        int middle = (first + end) / 2;
        if (strcmp(tensors[middle].name, wanted) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    size_t compared = strlen(wanted) + (part != NULL);
    bool is_found =
        first < n->weights->count && strncmp(tensors[first].name, wanted, compared) == 0;
    return is_found ? first : -1;
}

bool network_has(const network *n, const char *layer) { return find(n, layer, NULL) >= 0; }

besra_value *network_tensor(network *n, const char *layer, const char *part, int rank,
                            int64_t length) {
    int index = find(n, layer, part);
    if (index < 0)
        BESRA_BUILD_FAIL(n->b, BESRA_ERR_MALFORMED,
                         "lacks the tensor `%s.%s`. Is it a detector, and is %s its own?", layer,
                         part, n->configs->model_path);
    const besra_stored_tensor *tensor = &n->weights->tensors[index];
    if (tensor->shape.rank != rank || besra_shape_count(&tensor->shape) == 0 ||
        (length && tensor->shape.dims[0] != length))
        BESRA_BUILD_FAIL(n->b, BESRA_ERR_MALFORMED,
                         "its tensor `%s` is %s, which does not fit the layers around it",
                         tensor->name, besra_shape_format(&tensor->shape).text);
    n->is_used[index] = true;
    n->b->name = layer;
    return besra_build_value(n->b, BESRA_F32, tensor->shape, tensor->data);
}

double network_number(network *n, const besra_json *config, const char *key, double fallback) {
    const besra_json *found = besra_json_get(config, key);
    if (found && found->kind > BESRA_JSON_NUMBER)
        BESRA_BUILD_FAIL(n->b, BESRA_ERR_MALFORMED, "`%s` in %s is no number", key,
                         n->configs->model_path);
    return found ? found->number : fallback;
}

int network_count(network *n, const besra_json *config, const char *key, int fallback) {
    double count = network_number(n, config, key, fallback);
    if (!(count >= 1 && count <= LARGEST_COUNT) || count != floor(count))
        BESRA_BUILD_FAIL(n->b, BESRA_ERR_MALFORMED, "`%s` in %s is %g; expected 1 to %d", key,
                         n->configs->model_path, count, LARGEST_COUNT);
    return (int)count;
}

int network_choice(network *n, const besra_json *config, const char *key, const char *choices) {
    const besra_json *found = besra_json_get(config, key);
    int index = found ? besra_text_choice(found->text, choices) : 0;
    if (found && index < 0)
        BESRA_BUILD_FAIL(
            n->b, BESRA_ERR_UNSUPPORTED,
            "`%s` in %s is `%.60s`; expected %s. For others, use an ONNX export of the model", key,
            n->configs->model_path, found->text, choices);
    return index;
}

besra_activation network_activation(network *n, const besra_json *config, const char *key) {
    static const int32_t kinds[] = {BESRA_ACT_LEAKY, BESRA_ACT_GELU, BESRA_ACT_GELU_TANH,
                                    BESRA_ACT_SWISH};
    return (besra_activation){kinds[network_choice(n, config, key, "relu|gelu|gelu_new|silu")]};
}

besra_value *network_linear(network *n, const char *layer, besra_value *x) {
    besra_value *weights = network_tensor(n, layer, "weight", 2, 0);
    n->layer_count++;
    return besra_build_linear(n->b, x, weights,
                              network_tensor(n, layer, "bias", 1, weights->shape.dims[0]));
}

besra_value *network_layer_norm(network *n, const char *layer, besra_value *x) {
    int64_t length = x->shape.dims[x->shape.rank - 1];
    besra_value *scale = network_tensor(n, layer, "weight", 1, length),
                *bias = network_tensor(n, layer, "bias", 1, length);
    n->layer_count++;
    return BESRA_BUILD(n->b, layer_norm, &(besra_norm_attrs){.epsilon = NORM_EPSILON}, x, scale,
                       bias);
}

besra_value *network_conv(network *n, const char *layer, const char *norm, besra_value *x,
                          int stride, int dilation) {
    static const char *const parts[] = {"weight", "bias", "running_mean", "running_var"};
    besra_value *weights = network_tensor(n, layer, "weight", 4, 0), *inputs[5];
    const int64_t *dims = weights->shape.dims;
    int32_t side = (int32_t)BESRA_MIN(dims[2], INT16_MAX),
            groups = (int32_t)(x->shape.dims[BESRA_AXIS_C] / dims[1]);
    besra_window_axis axis = {side, stride, dilation, side / 2 * dilation, side / 2 * dilation};
    besra_value *bias = norm ? NULL : network_tensor(n, layer, "bias", 1, dims[0]);
    inputs[0] =
        BESRA_BUILD(n->b, conv, (&(besra_conv_attrs){{axis, axis}, groups}), x, weights, bias);
    n->layer_count++;
    if (!norm) return inputs[0];
    for (int i = 0; i < 4; i++) inputs[1 + i] = network_tensor(n, norm, parts[i], 1, dims[0]);
    return besra_build_node(n->b, &besra_op_batch_norm, &(besra_batch_norm_attrs){NORM_EPSILON},
                            inputs, 5);
}
