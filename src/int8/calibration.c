#include "int8/calibration.h"

#include <stdlib.h>

#include "base/text.h"
#include "graph/steps.h"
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

besra_status besra_calibration_apply(const besra_calibration *calibration, besra_graph *graph,
                                     bool is_part, besra_error *error) {
    bool *is_found = BESRA_NEW(&graph->region, bool, (size_t)calibration->layer_count);
    if (!is_found) return BESRA_OUT_OF_MEMORY(error);
    BESRA_EACH_NODE (node, graph) {
        for (int i = 0; i < calibration->layer_count && besra_suits_int8(node); i++) {
            const besra_int8_layer *layer = &calibration->layers[i];
            if (is_found[i] || strcmp(layer->name, node->name) != 0) continue;
            is_found[i] = true;
            if (layer->is_int8) ((besra_conv_attrs *)node->attrs)->input_step = layer->step;
            break;
        }
    }
    for (int i = 0; i < calibration->layer_count && !is_part; i++)
        if (!is_found[i] && calibration->layers[i].is_int8)
            return BESRA_FAIL(error, BESRA_ERR_ARGUMENT,
                              "has no layer `%s` that can be INT8, as %s expects, which was made "
                              "for %s; run `besra calibrate` for this model",
                              calibration->layers[i].name, calibration->path,
                              calibration->model_name);
    return BESRA_OK;
}

/* The importer leaves a clamp where the file quantises, which quantising makes needless. */
static bool only_clamps_to_steps(const besra_node *node, float step) {
    const besra_activation *f = node && node->op == &besra_op_activation ? node->attrs : NULL;
    float reach = (BESRA_MOST_STEPS - 0.25f) * step;
    return f && f->kind == BESRA_ACT_CLAMP && f->a <= -reach && f->b >= reach;
}

bool besra_apply_stated_steps(besra_graph *graph) {
    bool has_any = false;
    BESRA_EACH_NODE (node, graph) {
        besra_value **input = &node->inputs[BESRA_CONV_INPUT];
        if (!besra_suits_int8(node) || !(*input)->stated_step) continue;
        float step = ((besra_conv_attrs *)node->attrs)->input_step = (*input)->stated_step;
        if (only_clamps_to_steps((*input)->producer, step)) *input = (*input)->producer->inputs[0];
        has_any = true;
    }
    besra_pass_prune(graph);
    return has_any;
}
