/* Loads a Caffe model; and for MTCNN's first stage, the other two beside it. */
#include "import/caffe/instance.h"
#include "import/caffe/network.h"
#include "import/mtcnn.h"

static const char FIRST_STAGE[] = "det1";
static const char *const stage_outputs[BESRA_MTCNN_STAGES][BESRA_MTCNN_OUTPUTS] = {
    {"conv4-1", "conv4-2"}, {"conv5-1", "conv5-2"}, {"conv6-1", "conv6-2", "conv6-3"}};

static int output_count_of(int stage) {
    return stage == BESRA_MTCNN_ONET ? BESRA_MTCNN_OUTPUTS : BESRA_MTCNN_POINTS;
}

static bool is_stage(const besra_model *model, int stage) {
    const caffe_net *net = model->source;
    const char *const *outputs = stage_outputs[stage];
    for (int i = BESRA_MTCNN_OFFSETS; i < output_count_of(stage); i++) {
        int top = caffe_index_get(net->latest_tops, outputs[i]);
        if (top < 0 || net->tops[top].is_read) return false;
    }
    int logits = caffe_index_get(net->latest_tops, outputs[BESRA_MTCNN_LOGITS]);
    for (const caffe_layer *layer = net->layers; layer < net->layers + net->layer_count; layer++)
        if (layer->bottoms[0] == logits && caffe_has_type(layer, "Softmax"))
            return model->channels == 3;
    return false;
}

static besra_mtcnn_stage stage_of(const besra_model *model, int stage) {
    return (besra_mtcnn_stage){.name = model->name,
                               .source = model->source,
                               .parameter_count = model->parameter_count,
                               .outputs = stage_outputs[stage],
                               .output_count = output_count_of(stage)};
}

/* The first stage's model takes over its memory and its files. */
static besra_status read_stage(besra_model *first, const char *path, int stage,
                               besra_cascade *cascade, besra_error *error) {
    besra_bytes file;
    BESRA_TRY(besra_file_list_add(&first->files, path, error));
    BESRA_TRY(besra_file_load(path, &file, error));
    besra_model own = {.name = path, .files = first->files};
    besra_model_options options = {.random_weights = cascade->has_random_weights};
    besra_status status = caffe_read_network(&own, path, file, &options, error);
    besra_file_unload(&file);
    besra_region_adopt(&first->region, &own.region);
    first->files = own.files;
    BESRA_TRY(status);
    if (!is_stage(&own, stage))
        return BESRA_FAIL(
            error, BESRA_ERR_MALFORMED,
            "%s: is not stage %d of MTCNN; expected a softmax of `%s`, and the output `%s`", path,
            stage + 1, stage_outputs[stage][BESRA_MTCNN_LOGITS],
            stage_outputs[stage][output_count_of(stage) - 1]);
    cascade->stages[stage] = stage_of(&own, stage);
    first->parameter_count += own.parameter_count;
    first->layer_count += own.layer_count;
    return BESRA_OK;
}

/* The thresholds are those of the last stage in tensorrt_demos. */
static void state_cascade(besra_model *model, const besra_cascade *cascade) {
    static const besra_preprocess rule = {.resize = BESRA_RESIZE_STRETCH,
                                          .channel_order = BESRA_CHANNELS_RGB,
                                          .mean = {127.5f, 127.5f, 127.5f},
                                          .std = {128, 128, 128}};
    besra_state_preprocess(&model->stated, &rule, BESRA_PREPROCESS_ALL, "its family");
    model->cascade = cascade;
    model->head = (besra_head){
        .kind = "mtcnn",
        .description = "mtcnn: a pyramid and three stages",
        .nms_description = "intersection over the smaller box",
        .class_count = 1,
        .fields = {{.kind = BESRA_HEAD_KEYPOINTS, .count = BESRA_MTCNN_LANDMARKS, .width = 2}},
        .field_count = model->settings.task != BESRA_TASK_DETECT,
        .score = {.value = 0.7f, .inclusive = true},
        .overlap = {.threshold = 0.7f}};
}

/* The others' names have det2 and det3 where the first one's has det1. */
static besra_status read_cascade(besra_model *model, const char *path, bool has_random_weights,
                                 besra_error *error) {
    const char *mark = path ? strstr(besra_path_name(path), FIRST_STAGE) : NULL;
    char *paths[BESRA_MTCNN_STAGES] = {0};
    for (int stage = BESRA_MTCNN_RNET; stage < BESRA_MTCNN_STAGES; stage++) {
        if (mark)
            paths[stage] = besra_region_format(&model->region, "%.*sdet%d%s", (int)(mark - path),
                                               path, stage + 1, mark + strlen(FIRST_STAGE));
        if (mark && !paths[stage]) return BESRA_OUT_OF_MEMORY(error);
        if (mark && besra_file_exists(paths[stage])) continue;
        model->head.problem =
            "it is only the first stage of MTCNN, which needs det1, det2 and det3 "
            "in one folder, each as a prototxt and a caffemodel";
        return BESRA_OK;
    }
    const besra_settings *settings = &model->settings;
    besra_task task = settings->task;
    bool suits_task = !task || task == BESRA_TASK_POSE || task == BESRA_TASK_DETECT;
    BESRA_REQUIRE(error, suits_task && !settings->head && settings->resize <= BESRA_RESIZE_STRETCH,
                  "%s: is MTCNN, whose task is pose; leave out `task`, `head` and `resize`",
                  model->name);
    besra_cascade *cascade = BESRA_NEW(&model->region, besra_cascade, 1);
    if (!cascade) return BESRA_OUT_OF_MEMORY(error);
    cascade->has_random_weights = has_random_weights;
    cascade->stages[BESRA_MTCNN_PNET] = stage_of(model, BESRA_MTCNN_PNET);
    for (int stage = BESRA_MTCNN_RNET; stage < BESRA_MTCNN_STAGES; stage++)
        BESRA_TRY(read_stage(model, paths[stage], stage, cascade, error));
    state_cascade(model, cascade);
    return BESRA_OK;
}

static besra_status caffe_load(besra_model *model, const char *path, besra_bytes file,
                               const besra_model_options *options, besra_error *error) {
    BESRA_TRY(caffe_read_network(model, path, file, options, error));
    if (!is_stage(model, BESRA_MTCNN_PNET)) return BESRA_OK;
    return read_cascade(model, path, options->random_weights, error);
}

/* A prototxt does not say how it takes pixels. These ways differ in their mean and std. */
static besra_status caffe_describe(besra_model *model, const char *path, besra_error *error) {
    (void)path;
    (void)error;
    if (!model->cascade) model->head.preprocessings = "caffe|caffe-mobilenet|opencv-face";
    return BESRA_OK;
}

const besra_importer besra_caffe_importer = {
    .format = "caffe",
    .recognises = caffe_is_prototxt,
    .load = caffe_load,
    .build = caffe_build,
    .describe = caffe_describe,
    .chooses_outputs = true,
    .has_label_maps = true,
};
