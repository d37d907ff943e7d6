/* Loads a TensorFlow Lite model, and reads what it says about its pixels and its classes. */
#include "import/names.h"
#include "import/tflite/source.h"

/* Limits on what reading may take. A byte of weights becomes a float, and more if it is sparse. */
enum { LEAST_BYTES = 64 << 20, BYTES_PER_FILE_BYTE = 64, BYTES_PER_STEP = 4 };
enum { USUAL_SIDE = 640 };

static const char METADATA[] = "its metadata";

typedef struct {
    besra_bytes bytes;
    lite_model *source;
} reading;

static void read_file(besra_builder *b, void *context) {
    const reading *r = context;
    lite_parse(b, r->bytes, &r->source->file);
    lite_read_metadata(b, r->bytes, &r->source->metadata);
}

static bool has_colours(int64_t channels) { return channels == 1 || channels == 3; }

/* Converters from PyTorch keep its NCHW. */
static void describe_input(besra_model *model, lite_model *source) {
    const lite_tensor *input = source->file.inputs.at[0];
    const int64_t *dims = input->shape.dims;
    bool holds_pixels = input->scale || input->type == BESRA_U8 || besra_type_is_real(input->type);
    if (input->shape.rank != 4 || !holds_pixels ||
        !(has_colours(dims[3]) || has_colours(dims[1]))) {
        model->head.problem = "its first input is no picture of 1 or 3 channels";
        return;
    }
    source->is_channels_last = has_colours(dims[3]);
    model->channels = (int)dims[source->is_channels_last ? 3 : 1];
    int first = source->is_channels_last ? 1 : 2;
    unsigned open_sides = input->open_axes >> first & 3;
    model->has_open_size = open_sides == 3;
    model->has_open_shapes = open_sides;
    int sides[2];
    for (int i = 0; i < 2; i++) {
        sides[i] = (int)dims[first + i];
        if (!(open_sides >> i & 1)) continue;
        if (sides[i] == 1) sides[i] = USUAL_SIDE;
        if (model->settings.size.count) sides[i] = (int)model->settings.size.values[1 - i];
    }
    model->height = sides[0];
    model->width = sides[1];
}

static bool is_near(float value, float usual) { return fabsf(value - usual) < 0.02f * usual; }

/* Levels that span 0..1, -1..1, 0..255 or -128..127 are the pixels themselves. */
static bool levels_are_pixels(const lite_tensor *input, besra_preprocess *rule) {
    const float middle = 127.5f;
    if (!input->scale || besra_type_size(input->type) != 1) return false;
    float mean = input->zero_point - (float)(input->type == BESRA_I8 ? INT8_MIN : 0);
    float std = 1 / input->scale;
    *rule = (besra_preprocess){.mean = {mean, mean, mean}, .std = {std, std, std}};
    if (mean == 0) return is_near(std, UINT8_MAX) || is_near(std, 1);
    return is_near(mean, middle) && (is_near(std, middle) || is_near(std, 1));
}

static void state_preprocessing(besra_model *model, const lite_model *source) {
    const lite_tensor *input = source->file.inputs.at[0];
    const lite_metadata *metadata = &source->metadata;
    besra_preprocess rule = {.channel_order = BESRA_CHANNELS_RGB, .std = {1, 1, 1}};
    besra_stated_preprocess *stated = &model->stated;
    if (metadata->describes_picture)
        besra_state_preprocess(stated, &rule, BESRA_PREPROCESS_CHANNELS, METADATA);
    if ((input->type == BESRA_U8 && !input->scale) || levels_are_pixels(input, &rule))
        besra_state_preprocess(stated, &rule, BESRA_PREPROCESS_NORMALISING, "its input's type");
    else if (metadata->has_normalising)
        besra_state_preprocess(stated, &metadata->normalising, BESRA_PREPROCESS_NORMALISING,
                               METADATA);
}

static besra_status lite_load(besra_model *model, const char *path, besra_bytes file,
                              const besra_model_options *options, besra_error *error) {
    (void)path;
    BESRA_REQUIRE(error, !options->weights && !options->weights_path,
                  "%s: a .tflite file has its own weights; leave out the others", model->name);
    lite_model *source = BESRA_NEW(&model->region, lite_model, 1);
    if (!source) return BESRA_OUT_OF_MEMORY(error);
    model->source = source;
    /* The builder is here for its region and its limits. */
    besra_graph memory = {0};
    int64_t limit = LEAST_BYTES + BYTES_PER_FILE_BYTE * (int64_t)file.size;
    besra_builder b = {.graph = &memory,
                       .error = error,
                       .name = "",
                       .bytes_left = limit,
                       .work_left = limit / BYTES_PER_STEP};
    besra_status status = besra_build_run(&b, read_file, &(reading){file, source});
    if (status != BESRA_OK && *b.name) besra_error_prefix(error, "`%.200s`", b.name);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", model->name);
    besra_region_adopt(&model->region, &memory.region);
    BESRA_TRY(status);

    model->layer_count = source->file.operator_count;
    model->parameter_count = source->file.graph.parameter_count;
    describe_input(model, source);
    if (model->channels) state_preprocessing(model, source);
    source->states_head = tf_first(&source->file.graph, TF_LITE_OP);
    return source->states_head ? lite_read_head(model, &source->detector, error) : BESRA_OK;
}

static besra_status lite_describe(besra_model *model, const char *path, besra_error *error) {
    (void)path;
    const lite_model *source = model->source;
    const lite_metadata *metadata = &source->metadata;
    besra_ultralytics_describe(&metadata->ultralytics, model);
    /* These files are MediaPipe's own, and it keeps a picture's proportions. */
    if (strcmp(model->head.kind, "blazeface") == 0) model->head.preprocessings = "mediapipe";
    /* The libraries that this metadata is written for stretch each picture. */
    bool is_for_task_library = metadata->describes_picture && !metadata->ultralytics.name_count &&
                               model->head.map_task != BESRA_TASK_NONE;
    if (is_for_task_library)
        besra_state_preprocess(&model->stated, &(besra_preprocess){.resize = BESRA_RESIZE_STRETCH},
                               BESRA_PREPROCESS_RESIZE | BESRA_PREPROCESS_SAMPLING, METADATA);
    if (metadata->missing_file)
        besra_model_warn(
            model,
            "%s: its metadata names `%.200s`, which it does not hold. Is the download complete?",
            model->name, metadata->missing_file);
    if (!metadata->labels) return BESRA_OK;
    return besra_model_take_names(model, metadata->labels, METADATA, error);
}

static bool lite_recognises(besra_bytes file) {
    return file.size >= 8 && memcmp(file.data + 4, "TFL3", 4) == 0;
}

const besra_importer besra_tflite_importer = {
    .format = "tflite",
    .recognises = lite_recognises,
    .load = lite_load,
    .build = lite_build,
    .describe = lite_describe,
    .chooses_outputs = true,
    .has_label_maps = true,
};
