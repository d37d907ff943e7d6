#include "int8/calibration.h"

#include <stdlib.h>

#include "base/text.h"
#include "graph/quantise.h"
#include "passes/passes.h"

uint64_t besra_weights_hash(const besra_graph *graph) {
    uint64_t sum = 0;
    BESRA_EACH_NODE (node, graph) {
        const besra_value *weights =
            node->op == &besra_op_conv ? node->inputs[BESRA_CONV_WEIGHTS] : NULL;
        const float *numbers = weights ? weights->constant : NULL;
        for (int64_t i = 0, count = numbers ? besra_shape_count(&weights->shape) : 0; i < count;
             i++) {
            uint64_t bits = besra_float_bits(numbers[i]);
            sum += (bits ^ bits >> 15) * (bits ^ 0x9e3779b9u);
        }
    }
    return sum;
}

const char *besra_describe_pixels(besra_region *region, const besra_model *model) {
    const besra_preprocess *rule = &model->preprocess;
    besra_number_text numbers[6];
    for (int i = 0; i < 6; i++)
        numbers[i] = besra_text_of_float(i < 3 ? rule->mean[i] : rule->std[i - 3]);
    return besra_region_format(region, "%s mean %s,%s,%s std %s,%s,%s",
                               rule->channel_order == BESRA_CHANNELS_BGR ? "bgr" : "rgb",
                               numbers[0].text, numbers[1].text, numbers[2].text, numbers[3].text,
                               numbers[4].text, numbers[5].text);
}

besra_status besra_calibration_check(besra_calibration *calibration, const besra_model *model,
                                     uint64_t weights_hash, besra_error *error) {
    if (weights_hash != calibration->weights_hash)
        return BESRA_FAIL(error, BESRA_ERR_ARGUMENT,
                          "%s: was made for %s, whose weights are not those of %s; run `besra "
                          "calibrate` for this model",
                          calibration->path, calibration->model_name, model->name);
    const char *pixels = besra_describe_pixels(&calibration->region, model);
    if (!pixels) return BESRA_OUT_OF_MEMORY(error);
    if (strcmp(pixels, calibration->pixels) == 0) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_ARGUMENT,
                      "%s: was made for pixels as `%s`, and they are now `%s`; use those settings, "
                      "or run `besra calibrate` with these",
                      calibration->path, calibration->pixels, pixels);
}

typedef struct {
    const char *name;
    int index; /* Among the calibration's layers, or among the graph's. */
    besra_node *node;
} named_layer;

static int by_name(const void *left, const void *right) {
    const named_layer *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : a->index - b->index;
}

bool besra_is_calibrated(const besra_node *node) {
    return besra_suits_int8(node, false) || besra_suits_int8(node, true);
}

static bool is_listed(const besra_calibration *calibration, const besra_node *node) {
    return calibration->is_only_symmetric ? besra_suits_int8(node, false)
                                          : besra_is_calibrated(node);
}

static void give_scale(besra_node *conv, const besra_int8_layer *layer, besra_int8_scheme scheme) {
    if (!layer->is_int8[scheme] || !besra_suits_int8(conv, scheme == BESRA_GENERAL)) return;
    besra_quantisation input = layer->input[scheme];
    besra_conv_attrs *attrs = conv->attrs;
    attrs->input_scale = input.scale;
    attrs->input_zero_point = input.zero_point;
}

besra_status besra_calibration_apply(const besra_calibration *calibration, besra_graph *graph,
                                     besra_int8_scheme scheme, bool is_part, besra_error *error) {
    int count = 0;
    BESRA_EACH_NODE (node, graph) count += is_listed(calibration, node);
    named_layer *convs = BESRA_NEW(&graph->region, named_layer, (size_t)count);
    named_layer *listed = BESRA_NEW(&graph->region, named_layer, (size_t)calibration->layer_count);
    if (!convs || !listed) return BESRA_OUT_OF_MEMORY(error);
    count = 0;
    BESRA_EACH_NODE (node, graph) {
        if (!is_listed(calibration, node)) continue;
        convs[count] = (named_layer){.name = node->name, .index = count, .node = node};
        count++;
    }
    for (int i = 0; i < calibration->layer_count; i++)
        listed[i] = (named_layer){.name = calibration->layers[i].name, .index = i};
    qsort(convs, (size_t)count, sizeof *convs, by_name);
    qsort(listed, (size_t)calibration->layer_count, sizeof *listed, by_name);

    for (int i = 0, next = 0; i < calibration->layer_count; i++) {
        const besra_int8_layer *layer = &calibration->layers[listed[i].index];
        while (next < count && strcmp(convs[next].name, layer->name) < 0) next++;
        if (next < count && strcmp(convs[next].name, layer->name) == 0) {
            give_scale(convs[next++].node, layer, scheme);
        } else if (layer->is_int8[scheme] && !is_part) {
            return BESRA_FAIL(error, BESRA_ERR_ARGUMENT,
                              "has no layer `%s` that can be INT8, as %s expects, which was made "
                              "for %s; run `besra calibrate` for this model",
                              layer->name, calibration->path, calibration->model_name);
        }
    }
    return BESRA_OK;
}
