#include "eval/inner_tensors.h"

#include "base/portable.h"

enum { COLOURS = 3 };

double kit_load_element(const void *data, besra_type type, size_t at) {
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

size_t kit_count_elements(const int64_t *dims, uint32_t rank) {
    size_t count = 1;
    for (uint32_t i = 0; i < rank; i++) count *= (size_t)dims[i];
    return count;
}

static besra_status fill_picture(kit_inner_tensors *inner, const besra_picture *picture,
                                 const besra_tensor_info *input, void *data, besra_error *error) {
    besra_model_info model;
    besra_model_get_info(inner->model, &model, sizeof model);
    bool is_planar = input->dims[1] <= COLOURS;
    inner->is_planar = is_planar;
    size_t channels = (size_t)input->dims[is_planar ? 1 : 3];
    uint32_t height = (uint32_t)input->dims[is_planar ? 2 : 1];
    uint32_t width = (uint32_t)input->dims[is_planar ? 3 : 2];
    size_t area = (size_t)width * height, count = kit_count_elements(input->dims, input->rank);
    besra_picture scaled = {0};
    BESRA_TRY(besra_picture_scale(picture, width, height, &scaled, error));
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
static besra_status fill_input(kit_inner_tensors *inner, const besra_picture *picture,
                               const besra_tensor_info *input, void *data, besra_error *error) {
    if (input->rank == 4 && (input->dims[1] <= COLOURS || input->dims[3] <= COLOURS))
        return fill_picture(inner, picture, input, data, error);
    besra_engine_info engine;
    besra_engine_get_info(inner->engine, &engine, sizeof engine);
    bool is_size = input->rank <= 2 && (input->type == BESRA_I32 || input->type == BESRA_I64);
    for (size_t at = 0; at < kit_count_elements(input->dims, input->rank); at++)
        store(data, input->type, at, is_size ? (float)engine.width : 1);
    return BESRA_OK;
}

besra_status kit_inner_tensors_open(kit_inner_tensors *inner, const besra_engine_info *like,
                                    const char *calibration_path, const besra_layer_info *layers,
                                    size_t count, besra_error *error) {
    const char **names = BESRA_NEW(&inner->memory, const char *, count);
    if (!names) return BESRA_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < count; i++) names[i] = layers[i].name;
    besra_engine_options options;
    besra_engine_options_init(&options, sizeof options);
    options.width = like->width;
    options.height = like->height;
    options.precision = like->precision;
    options.threads = like->threads;
    options.calibration_path = calibration_path;
    options.outputs = names;
    options.output_count = (uint32_t)count;
    return besra_engine_create(inner->model, like->device, &options, &inner->engine, error);
}

static besra_status allocate_tensor(kit_inner_tensors *inner, const besra_tensor_info *port,
                                    besra_tensor *tensor, besra_error *error) {
    *tensor = (besra_tensor){.struct_size = sizeof *tensor, .size = port->size};
    if (port->is_variable) return BESRA_OK;
    tensor->data = besra_region_alloc(&inner->memory, port->size, 1);
    return tensor->data ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

besra_status kit_inner_tensors_run(kit_inner_tensors *inner, const besra_picture *picture,
                                   besra_error *error) {
    besra_region_free(&inner->memory);
    besra_engine_info info;
    besra_engine_get_info(inner->engine, &info, sizeof info);
    inner->inputs = BESRA_NEW(&inner->memory, besra_tensor, info.input_count);
    inner->outputs = BESRA_NEW(&inner->memory, besra_tensor, info.output_count);
    if (!inner->inputs || !inner->outputs) return BESRA_OUT_OF_MEMORY(error);
    besra_tensor_info port;
    for (size_t i = 0; i < info.input_count; i++) {
        BESRA_TRY(besra_engine_get_input(inner->engine, i, &port, sizeof port, error));
        BESRA_TRY(allocate_tensor(inner, &port, &inner->inputs[i], error));
        BESRA_TRY(fill_input(inner, picture, &port, inner->inputs[i].data, error));
    }
    for (size_t i = 0; i < info.output_count; i++) {
        BESRA_TRY(besra_engine_get_output(inner->engine, i, &port, sizeof port, error));
        BESRA_TRY(allocate_tensor(inner, &port, &inner->outputs[i], error));
    }
    besra_status status = besra_engine_run(inner->engine, inner->inputs, info.input_count,
                                           inner->outputs, info.output_count, error);
    return status == BESRA_ERR_NUMERIC ? BESRA_OK : status;
}

void kit_inner_tensors_close(kit_inner_tensors *inner) {
    besra_engine_destroy(inner->engine);
    besra_region_free(&inner->memory);
}
