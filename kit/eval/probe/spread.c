/* Training keeps a network's activations near unit size. Pixels in 0..255 where it expects 0..1,
 * or the reverse, move them far from that. */
#include "eval/probe/spread.h"

#include <stdlib.h>

#include "base/portable.h"
#include "eval/inner_tensors.h"

enum { MAX_LAYERS = 12, MAX_PICTURES = 4 };

static int compare_numbers(const void *a, const void *b) {
    double left = *(const double *)a;
    double right = *(const double *)b;
    return (left > right) - (left < right);
}

/* It sorts them. */
static double median(double *values, size_t count) {
    qsort(values, count, sizeof *values, compare_numbers);
    return count ? values[count / 2] : NAN;
}

/* The root of the mean of the channels' variances. */
static double spread_of(const besra_tensor_info *tensor, const void *data, bool is_planar) {
    size_t channels = (size_t)tensor->dims[is_planar ? 1 : 3];
    size_t area = kit_count_elements(tensor->dims + 1, tensor->rank - 1) / channels;
    double variance = 0;
    for (size_t c = 0; c < channels; c++) {
        double sum = 0;
        double squares = 0;
        for (size_t i = 0; i < area; i++) {
            double value =
                kit_load_element(data, tensor->type, is_planar ? c * area + i : i * channels + c);
            sum += value;
            squares += value * value;
        }
        variance += (squares - sum * sum / (double)area) / (double)area;
    }
    return isfinite(variance) ? sqrt(fmax(variance, 0) / (double)channels) : INFINITY;
}

static size_t find_convolutions(const besra_engine *engine, besra_layer_info *layers) {
    size_t count = 0;
    for (size_t i = 0; count < MAX_LAYERS; i++) {
        besra_layer_info *layer = &layers[count];
        if (besra_engine_get_layer(engine, i, layer, sizeof *layer, NULL) != BESRA_OK) break;
        count += strncmp(layer->op, "conv", 4) == 0 && layer->rank == 4;
    }
    return count;
}

static besra_status measure(kit_inner_tensors *inner, const besra_picture *pictures,
                            size_t picture_count, double *spread, besra_error *error) {
    double spreads[MAX_LAYERS * MAX_PICTURES];
    size_t count = 0;
    for (size_t p = 0; p < BESRA_MIN(picture_count, MAX_PICTURES); p++) {
        BESRA_TRY(kit_inner_tensors_run(inner, &pictures[p], error));
        besra_tensor_info tensor;
        for (size_t i = 0;
             besra_engine_get_output(inner->engine, i, &tensor, sizeof tensor, NULL) == BESRA_OK;
             i++)
            if (tensor.rank == 4 && !tensor.is_variable)
                spreads[count++] = spread_of(&tensor, inner->outputs[i].data, inner->is_planar);
    }
    *spread = median(spreads, count);
    return BESRA_OK;
}

/* Some layers write tensors of the engine's own making, which cannot be asked for. They are taken
 * out of the list. */
static besra_status open_without_refused(kit_inner_tensors *inner, const besra_engine_info *like,
                                         besra_layer_info *layers, size_t count,
                                         besra_error *error) {
    besra_status status = kit_inner_tensors_open(inner, like, NULL, layers, count, error);
    while (status != BESRA_OK && status != BESRA_ERR_DEVICE && count > 1) {
        count /= 2;
        status = kit_inner_tensors_open(inner, like, NULL, layers, count, error);
    }
    return status;
}

besra_status kit_measure_spread(const besra_model *model, const besra_engine *engine,
                                const besra_picture *pictures, size_t count, double *spread,
                                besra_error *error) {
    *spread = NAN;
    besra_layer_info layers[MAX_LAYERS];
    size_t layer_count = find_convolutions(engine, layers);
    if (layer_count == 0) return BESRA_OK;
    besra_engine_info info;
    besra_engine_get_info(engine, &info, sizeof info);
    kit_inner_tensors inner = {.model = model};
    besra_status status = open_without_refused(&inner, &info, layers, layer_count, error);
    if (status == BESRA_OK)
        status = measure(&inner, pictures, count, spread, error);
    else if (status != BESRA_ERR_DEVICE)
        status = BESRA_OK;
    kit_inner_tensors_close(&inner);
    return status;
}
