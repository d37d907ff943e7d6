#include "eval/layers.h"

#include "base/error.h"
#include "base/observer.h"
#include "base/portable.h"
#include "base/region.h"

#define GROUP_ELEMENTS ((double)(64 << 20)) /* That are held at once, on each side. */
#define LEAST_SQUARED_NORM 1e-30

enum { TESTED, REFERENCE, SIDES, COLOURS = 3 };

typedef struct {
    const besra_comparison_options *options;
    besra_engine_info engines[SIDES];
    const besra_picture *picture;
    besra_comparison_info *findings;
} layer_search;

/* An engine that gives inner tensors. */
typedef struct {
    besra_engine *engine;
    besra_region memory;
    besra_tensor *inputs, *outputs;
} probe;

static double load(const void *data, besra_type type, size_t at) {
    switch (type) {
    case BESRA_F32: return ((const float *)data)[at];
    case BESRA_F16: return besra_half_to_float(((const uint16_t *)data)[at]);
    case BESRA_I32: return ((const int32_t *)data)[at];
    case BESRA_I64: return (double)((const int64_t *)data)[at];
    case BESRA_I8: return ((const int8_t *)data)[at];
    default: return ((const uint8_t *)data)[at];
    }
}

static void store(void *data, besra_type type, size_t at, float value) {
    switch (type) {
    case BESRA_F32: ((float *)data)[at] = value; break;
    case BESRA_F16: ((uint16_t *)data)[at] = besra_float_to_half(value); break;
    case BESRA_I32: ((int32_t *)data)[at] = (int32_t)value; break;
    case BESRA_I64: ((int64_t *)data)[at] = (int64_t)value; break;
    default: ((uint8_t *)data)[at] = (uint8_t)(int32_t)value;
    }
}

static size_t count_elements(const int64_t *dims, uint32_t rank) {
    size_t count = 1;
    for (uint32_t i = 0; i < rank; i++) count *= (size_t)dims[i];
    return count;
}

/* Stretched and normalised. It need not be what detecting would make, only alike on both sides. */
static besra_status fill_picture(const layer_search *s, const besra_tensor_info *input, void *data,
                                 besra_error *error) {
    besra_model_info model;
    besra_model_get_info(s->options->tested_model, &model, sizeof model);
    bool is_planar = input->dims[1] <= COLOURS;
    size_t channels = (size_t)input->dims[is_planar ? 1 : 3];
    uint32_t height = (uint32_t)input->dims[is_planar ? 2 : 1];
    uint32_t width = (uint32_t)input->dims[is_planar ? 3 : 2];
    size_t area = (size_t)width * height, count = count_elements(input->dims, input->rank);
    besra_picture scaled = {0};
    BESRA_TRY(besra_picture_scale(s->picture, width, height, &scaled, error));
    for (size_t at = 0; at < count; at++) {
        size_t channel = is_planar ? at / area % channels : at % channels;
        size_t pixel = (is_planar ? at : at / channels) % area;
        size_t colour = model.channel_order == BESRA_CHANNELS_BGR ? COLOURS - 1 - channel : channel;
        float value = scaled.pixels[pixel * COLOURS + colour];
        store(data, input->type, at, (value - model.mean[channel]) / model.std[channel]);
    }
    besra_picture_free(&scaled);
    return BESRA_OK;
}

/* A detector's other inputs are the picture's size, or masks and scales of ones. */
static besra_status fill_input(const layer_search *s, const besra_tensor_info *input, void *data,
                               besra_error *error) {
    if (input->rank == 4 && (input->dims[1] <= COLOURS || input->dims[3] <= COLOURS))
        return fill_picture(s, input, data, error);
    bool is_size = input->rank <= 2 && (input->type == BESRA_I32 || input->type == BESRA_I64);
    for (size_t at = 0; at < count_elements(input->dims, input->rank); at++)
        store(data, input->type, at, is_size ? (float)s->engines[TESTED].width : 1);
    return BESRA_OK;
}

static besra_status create_probe(const layer_search *s, int side, const besra_layer_info *layers,
                                 size_t count, probe *p, besra_error *error) {
    const char **names = BESRA_NEW(&p->memory, const char *, count);
    if (!names) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < count; i++) names[i] = layers[i].name;
    besra_engine_options options;
    besra_engine_options_init(&options, sizeof options);
    options.width = s->engines[TESTED].width;
    options.height = s->engines[TESTED].height;
    options.precision = s->engines[side].precision;
    options.threads = s->engines[side].threads;
    options.calibration_path = side == TESTED ? s->options->calibration_path : NULL;
    options.outputs = names;
    options.output_count = (uint32_t)count;
    const besra_model *model =
        side == TESTED ? s->options->tested_model : s->options->reference_model;
    return besra_engine_create(model, s->engines[side].device, &options, &p->engine, error);
}

static besra_status allocate_tensor(probe *p, const besra_tensor_info *port, besra_tensor *tensor,
                                    besra_error *error) {
    *tensor = (besra_tensor){.struct_size = sizeof *tensor, .size = port->size};
    if (port->is_variable) return BESRA_OK;
    tensor->data = besra_region_alloc(&p->memory, port->size, 1);
    return tensor->data ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

static besra_status run_probe(const layer_search *s, probe *p, besra_error *error) {
    besra_engine_info info;
    besra_engine_get_info(p->engine, &info, sizeof info);
    p->inputs = BESRA_NEW(&p->memory, besra_tensor, info.input_count);
    p->outputs = BESRA_NEW(&p->memory, besra_tensor, info.output_count);
    if (!p->inputs || !p->outputs) return BESRA_OUT_OF_MEMORY(error);
    besra_tensor_info port;
    for (size_t i = 0; i < info.input_count; i++) {
        BESRA_TRY(besra_engine_get_input(p->engine, i, &port, sizeof port, error));
        BESRA_TRY(allocate_tensor(p, &port, &p->inputs[i], error));
        BESRA_TRY(fill_input(s, &port, p->inputs[i].data, error));
    }
    for (size_t i = 0; i < info.output_count; i++) {
        BESRA_TRY(besra_engine_get_output(p->engine, i, &port, sizeof port, error));
        BESRA_TRY(allocate_tensor(p, &port, &p->outputs[i], error));
    }
    besra_status status = besra_engine_run(p->engine, p->inputs, info.input_count, p->outputs,
                                           info.output_count, error);
    /* An overflow is what is being looked for. */
    return status == BESRA_ERR_NUMERIC ? BESRA_OK : status;
}

/* NaN if the two cannot be compared. */
static double relative_error(const probe *probes, size_t index) {
    besra_tensor_info a, b;
    besra_engine_get_output(probes[TESTED].engine, index, &a, sizeof a, NULL);
    besra_engine_get_output(probes[REFERENCE].engine, index, &b, sizeof b, NULL);
    size_t count = count_elements(a.dims, a.rank);
    if (a.is_variable || b.is_variable || count != count_elements(b.dims, b.rank)) return NAN;
    double squared_error = 0, squared_norm = 0;
    for (size_t at = 0; at < count; at++) {
        double tested = load(probes[TESTED].outputs[index].data, a.type, at);
        double reference = load(probes[REFERENCE].outputs[index].data, b.type, at);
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
    probe probes[SIDES] = {0};
    besra_status status = BESRA_OK;
    for (int side = 0; side < SIDES && status == BESRA_OK; side++)
        status = create_probe(s, side, layers, count, &probes[side], error);
    bool is_refused = status != BESRA_OK && status != BESRA_ERR_DEVICE;
    for (int side = 0; side < SIDES && status == BESRA_OK; side++)
        status = run_probe(s, &probes[side], error);
    for (size_t i = 0; status == BESRA_OK && i < count; i++)
        record(s->findings, &layers[i], relative_error(probes, i));
    for (int side = 0; side < SIDES; side++) {
        besra_engine_destroy(probes[side].engine);
        besra_region_free(&probes[side].memory);
    }
    if (!is_refused) return status;
    if (count == 1) return BESRA_OK;
    BESRA_TRY(compare_group(s, layers, count / 2, error));
    return compare_group(s, layers + count / 2, count - count / 2, error);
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
    for (size_t start = 0, end = 0; status == BESRA_OK && start < count; start = end) {
        for (double held = 0; end < count && held < GROUP_ELEMENTS; end++) {
            besra_layer_info *layer = &layers[end];
            besra_engine_get_layer(sides->tested, end, layer, sizeof *layer, NULL);
            held += (double)count_elements(layer->dims, layer->rank) / s.engines[TESTED].batch;
        }
        status = compare_group(&s, layers + start, end - start, error);
    }
    besra_region_free(&memory);
    return status;
}
