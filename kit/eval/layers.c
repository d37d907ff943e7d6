#include "eval/layers.h"

#include <string.h>

#include "base/error.h"
#include "base/observer.h"
#include "base/portable.h"
#include "eval/inner_tensors.h"

#define GROUP_ELEMENTS ((double)(64 << 20)) /* That are held at once, on each side. */
#define LEAST_SQUARED_NORM 1e-30

enum { TESTED, REFERENCE, SIDES };

typedef struct {
    const besra_comparison_options *options;
    besra_engine_info engines[SIDES];
    const besra_picture *picture;
    besra_comparison_info *findings;
} layer_search;

/* Both sides get the tested engine's size. */
static besra_status open_side(const layer_search *s, int side, const besra_layer_info *layers,
                              size_t count, kit_inner_tensors *inner, besra_error *error) {
    besra_engine_info like = s->engines[side];
    like.width = s->engines[TESTED].width;
    like.height = s->engines[TESTED].height;
    inner->model = side == TESTED ? s->options->tested_model : s->options->reference_model;
    const char *calibration_path = side == TESTED ? s->options->calibration_path : NULL;
    return kit_inner_tensors_open(inner, &like, calibration_path, layers, count, error);
}

/* NaN if the two cannot be compared. */
static double relative_error(const kit_inner_tensors *tensors, size_t index) {
    besra_tensor_info a, b;
    besra_engine_get_output(tensors[TESTED].engine, index, &a, sizeof a, NULL);
    besra_engine_get_output(tensors[REFERENCE].engine, index, &b, sizeof b, NULL);
    size_t count = kit_count_elements(a.dims, a.rank);
    if (a.is_variable || b.is_variable || count != kit_count_elements(b.dims, b.rank)) return NAN;
    double squared_error = 0, squared_norm = 0;
    for (size_t at = 0; at < count; at++) {
        double tested = kit_load_element(tensors[TESTED].outputs[index].data, a.type, at);
        double reference = kit_load_element(tensors[REFERENCE].outputs[index].data, b.type, at);
        if (tested == reference && isinf(tested)) continue; /* As attention masks hold. */
        squared_error += (tested - reference) * (tested - reference);
        squared_norm += reference * reference;
    }
    if (!isfinite(squared_error)) return INFINITY;
    return sqrt(squared_error / fmax(squared_norm, LEAST_SQUARED_NORM));
}

static void record(besra_comparison_info *findings, const besra_layer_info *layer, double error) {
    if (isnan(error) || findings->diverging_layer) return;
    findings->layers_compared++;
    if (error > findings->tolerance) {
        findings->diverging_layer = layer->name;
        findings->diverging_op = layer->op;
        findings->diverging_error = error;
    } else if (error > findings->worst_error || !findings->worst_layer) {
        findings->worst_layer = layer->name;
        findings->worst_error = error;
    }
}

/* Some layers write tensors of the engine's own making, which cannot be asked for. Halving the
 * group finds them. */
static besra_status compare_group(const layer_search *s, const besra_layer_info *layers,
                                  size_t count, besra_error *error) {
    if (s->findings->diverging_layer) return BESRA_OK;
    BESRA_TRY(kit_check_cancelled(s->options->observer, error));
    kit_inner_tensors tensors[SIDES] = {0};
    besra_status status = BESRA_OK;
    for (int side = 0; side < SIDES && status == BESRA_OK; side++)
        status = open_side(s, side, layers, count, &tensors[side], error);
    bool is_refused = status != BESRA_OK && status != BESRA_ERR_DEVICE;
    for (int side = 0; side < SIDES && status == BESRA_OK; side++)
        status = kit_inner_tensors_run(&tensors[side], s->picture, error);
    for (size_t i = 0; status == BESRA_OK && i < count; i++)
        record(s->findings, &layers[i], relative_error(tensors, i));
    for (int side = 0; side < SIDES; side++) kit_inner_tensors_close(&tensors[side]);
    if (!is_refused) return status;
    if (count == 1) return BESRA_OK;
    BESRA_TRY(compare_group(s, layers, count / 2, error));
    return compare_group(s, layers + count / 2, count - count / 2, error);
}

/* The copies that prepare for a layer have its name, and are left out. Gives the count. */
static size_t list_layers(const besra_engine *engine, size_t step_count, besra_layer_info *layers) {
    size_t count = 0;
    for (size_t step = 0; step < step_count; step++) {
        besra_layer_info layer;
        besra_engine_get_layer(engine, step, &layer, sizeof layer, NULL);
        if (count && strcmp(layer.name, layers[count - 1].name) == 0) count--;
        layers[count++] = layer;
    }
    return count;
}

besra_status kit_compare_layers(const besra_comparison_options *sides, const besra_picture *picture,
                                besra_comparison_info *findings, besra_error *error) {
    layer_search s = {.options = sides, .picture = picture, .findings = findings};
    besra_engine_get_info(sides->tested, &s.engines[TESTED], sizeof *s.engines);
    besra_engine_get_info(sides->reference, &s.engines[REFERENCE], sizeof *s.engines);
    size_t count = s.engines[TESTED].layer_count;
    besra_region memory = {0};
    besra_layer_info *layers = BESRA_NEW(&memory, besra_layer_info, count);
    besra_status status = layers ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
    if (layers) count = list_layers(sides->tested, count, layers);
    for (size_t start = 0, end = 0; status == BESRA_OK && start < count; start = end) {
        for (double held = 0; end < count && held < GROUP_ELEMENTS; end++) {
            const besra_layer_info *layer = &layers[end];
            held += (double)kit_count_elements(layer->dims, layer->rank) / s.engines[TESTED].batch;
        }
        status = compare_group(&s, layers + start, end - start, error);
    }
    besra_region_free(&memory);
    return status;
}
