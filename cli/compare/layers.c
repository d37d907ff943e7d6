#include "cli/compare/layers.h"

#include <math.h>

#include "cli/memory.h"

#define GROUP_ELEMENTS ((double)(64 << 20)) /* That are held at once, on each side. */

typedef struct {
    const cli_detector *sides[2];
    const media_image *picture;
    double tolerance;
    compare_layer_findings *findings;
} layer_search;

/* An engine that gives inner tensors, with its inputs and then its outputs. */
typedef struct {
    besra_engine *engine;
    besra_tensor *tensors;
    size_t input_count, count;
} probe;

static double load(const void *data, besra_type type, size_t at) {
    float half;
    switch (type) {
    case BESRA_F32: return ((const float *)data)[at];
    case BESRA_F16: return besra_f16_to_f32((const uint16_t *)data + at, &half, 1), half;
    case BESRA_I32: return ((const int32_t *)data)[at];
    case BESRA_I64: return (double)((const int64_t *)data)[at];
    case BESRA_I8: return ((const int8_t *)data)[at];
    default: return ((const uint8_t *)data)[at];
    }
}

static void store(void *data, besra_type type, size_t at, float value) {
    switch (type) {
    case BESRA_F32: ((float *)data)[at] = value; break;
    case BESRA_F16: besra_f32_to_f16(&value, (uint16_t *)data + at, 1); break;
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

/* Stretched and normalised. It need not be what detecting would make, only alike and as lifelike.
 */
static bool fill_picture(const layer_search *s, const besra_tensor_info *input, void *data) {
    const besra_model_info *model = &s->sides[0]->model_info;
    bool is_planar = input->dims[1] <= 3;
    size_t channels = (size_t)input->dims[is_planar ? 1 : 3],
           height = (size_t)input->dims[is_planar ? 2 : 1],
           width = (size_t)input->dims[is_planar ? 3 : 2], area = width * height;
    media_image scaled = {0};
    if (channels > 3 || !media_image_scale(s->picture, (uint32_t)width, (uint32_t)height, &scaled,
                                           &(besra_error){""}))
        return false;
    for (size_t at = 0; at < count_elements(input->dims, input->rank); at++) {
        size_t c = is_planar ? at / area % channels : at % channels,
               pixel = (is_planar ? at : at / channels) % area;
        float value =
            scaled.pixels[pixel * 3 + (model->channel_order == BESRA_CHANNELS_BGR ? 2 - c : c)];
        store(data, input->type, at, (value - model->mean[c]) / model->std[c]);
    }
    media_image_free(&scaled);
    return true;
}

/* A detector's other inputs are the picture's size, or masks and scales of ones. */
static void fill_input(const layer_search *s, const besra_tensor_info *input, void *data) {
    if (input->rank == 4 && fill_picture(s, input, data)) return;
    bool is_size = input->rank <= 2 && (input->type == BESRA_I32 || input->type == BESRA_I64);
    for (size_t at = 0; at < count_elements(input->dims, input->rank); at++)
        store(data, input->type, at, is_size ? (float)s->sides[0]->info.width : 1);
}

static besra_status create_probe(const layer_search *s, int side, const char **names, size_t count,
                                 probe *p, besra_error *error) {
    const besra_engine_info *like = &s->sides[side]->info;
    besra_engine_options options;
    besra_engine_options_init(&options, sizeof options);
    options.width = s->sides[0]->info.width, options.height = s->sides[0]->info.height;
    options.precision = like->precision, options.threads = like->threads;
    options.calibration_path = s->sides[side]->calibration;
    options.outputs = names, options.output_count = (uint32_t)count;
    return besra_engine_create(s->sides[side]->model, like->device, &options, &p->engine, error);
}

static besra_status run_probe(const layer_search *s, probe *p, besra_error *error) {
    besra_engine_info info;
    besra_engine_get_info(p->engine, &info, sizeof info);
    p->input_count = info.input_count, p->count = (size_t)info.input_count + info.output_count;
    p->tensors = cli_allocate(p->count, sizeof *p->tensors);
    for (size_t i = 0; i < p->count; i++) {
        besra_tensor_info port;
        if (i < p->input_count)
            besra_engine_get_input(p->engine, i, &port, sizeof port, NULL);
        else
            besra_engine_get_output(p->engine, i - p->input_count, &port, sizeof port, NULL);
        p->tensors[i] =
            (besra_tensor){sizeof(besra_tensor), BESRA_MEMORY_HOST,
                           port.is_variable ? NULL : cli_allocate(port.size, 1), port.size};
        if (i < p->input_count) fill_input(s, &port, p->tensors[i].data);
    }
    besra_status status = besra_engine_run(p->engine, p->tensors, p->input_count,
                                           p->tensors + p->input_count, info.output_count, error);
    return status == BESRA_ERR_NUMERIC ? BESRA_OK
                                       : status; /* An overflow is what is being looked for. */
}

static void free_probe(probe *p) {
    for (size_t i = 0; i < p->count; i++) free(p->tensors[i].data);
    free(p->tensors);
    besra_engine_destroy(p->engine);
}

/* NaN if the two cannot be compared. */
static double relative_error(const probe *probes, size_t index) {
    besra_tensor_info ports[2];
    for (int side = 0; side < 2; side++)
        besra_engine_get_output(probes[side].engine, index, &ports[side], sizeof *ports, NULL);
    size_t count = count_elements(ports[0].dims, ports[0].rank);
    if (ports[0].is_variable || ports[1].is_variable ||
        count != count_elements(ports[1].dims, ports[1].rank))
        return NAN;
    double difference = 0, size = 0;
    for (size_t at = 0; at < count; at++) {
        double tested =
            load(probes[0].tensors[probes[0].input_count + index].data, ports[0].type, at);
        double reference =
            load(probes[1].tensors[probes[1].input_count + index].data, ports[1].type, at);
        if (tested == reference && isinf(tested)) continue; /* As masks hold. */
        difference += (tested - reference) * (tested - reference), size += reference * reference;
    }
    return !isfinite(difference) ? INFINITY
           : difference == 0     ? 0
                                 : sqrt(difference / fmax(size, 1e-30));
}

static void record(const layer_search *s, const besra_layer_info *layer, double error) {
    compare_layer_findings *f = s->findings;
    if (isnan(error)) return;
    f->compared++;
    if (error > s->tolerance)
        f->first = *layer, f->first_error = error;
    else if (error > f->worst_error || !f->worst.name)
        f->worst = *layer, f->worst_error = error;
}

/* Some steps write tensors of the engine's own making, which cannot be asked for. Halving the group
 * finds them. */
static int compare_group(const layer_search *s, const besra_layer_info *layers, size_t count) {
    if (s->findings->first.name) return EXIT_DONE;
    const char **names = cli_allocate(count, sizeof *names);
    for (size_t i = 0; i < count; i++) names[i] = layers[i].name;
    probe probes[2] = {0};
    besra_error error;
    besra_status status = BESRA_OK;
    for (int side = 0; side < 2 && status == BESRA_OK; side++)
        status = create_probe(s, side, names, count, &probes[side], &error);
    bool is_refused = status != BESRA_OK && status != BESRA_ERR_DEVICE;
    for (int side = 0; side < 2 && status == BESRA_OK; side++)
        status = run_probe(s, &probes[side], &error);
    for (size_t i = 0; status == BESRA_OK && i < count && !s->findings->first.name; i++)
        record(s, &layers[i], relative_error(probes, i));
    free_probe(&probes[0]), free_probe(&probes[1]), free(names);
    if (!is_refused) return cli_check(status, &error);
    if (count == 1) return EXIT_DONE;
    CLI_TRY(compare_group(s, layers, count / 2));
    return compare_group(s, layers + count / 2, count - count / 2);
}

int compare_layers(const cli_detector *tested, const cli_detector *reference,
                   const media_image *picture, double tolerance, compare_layer_findings *findings) {
    layer_search search = {{tested, reference}, picture, tolerance, findings};
    size_t count = tested->info.layer_count;
    besra_layer_info *layers = cli_allocate(count, sizeof *layers);
    for (size_t i = 0; i < count; i++)
        besra_engine_get_layer(tested->engine, i, &layers[i], sizeof *layers, NULL);
    int status = EXIT_DONE;
    for (size_t start = 0, end = 0; status == EXIT_DONE && start < count; start = end) {
        for (double held = 0; end < count && held < GROUP_ELEMENTS; end++)
            held += (double)count_elements(layers[end].dims, layers[end].rank) / tested->info.batch;
        status = compare_group(&search, layers + start, end - start);
    }
    free(layers);
    return status;
}
