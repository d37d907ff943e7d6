/* Loads a TensorFlow graph: reads it, and finds where its network starts and what its head is. */
#include "import/tensorflow/source.h"

typedef struct {
    besra_model *model;
    tf_model *source;
    tf_translator translator;
    bool is_translated; /* All the outputs that are known. */
} survey;

/* The model keeps only this much of all that the survey allocates. */
static void *keep(besra_builder *b, besra_model *model, const void *data, size_t size) {
    void *copy = besra_region_copy(&model->region, data, size);
    if (!copy) besra_build_stop(b, BESRA_OUT_OF_MEMORY(b->error));
    return copy;
}

static void set_outputs(besra_builder *b, survey *s, const tf_ref *outputs, int count) {
    s->source->outputs = keep(b, s->model, outputs, (size_t)count * sizeof *outputs);
    s->source->output_count = count;
}

static bool has_own_nms(const tf_graph *graph) {
    return tf_first(graph, TF_NMS_OPS "|" TF_LITE_OP "|" TF_OPENCV_OP);
}

/* A GraphDef does not name its outputs. They are the nodes that nothing reads. */
static void find_outputs(besra_builder *b, survey *s) {
    const tf_graph *graph = &s->source->graph;
    tf_ref *outputs = BESRA_BUILD_NEW(b, tf_ref, graph->node_count);
    int count = 0;
    for (tf_node *node = graph->first; node; node = node->next) {
        if (node->is_read || tf_is(node, "NoOp|Assert|Placeholder") ||
            (tf_is(node, "Const") && strcmp(node->name, "anchors") != 0))
            continue;
        outputs[count++] = (tf_ref){node};
    }
    BESRA_SUPPORT(b, count, "has no outputs");
    set_outputs(b, s, outputs, count);
}

/* TensorFlow decodes pictures to RGB. */
static void state_preprocessing(besra_model *model, const tf_picture *picture) {
    unsigned parts = 0;
    if (picture->resizes) parts |= BESRA_PREPROCESS_RESIZE | BESRA_PREPROCESS_SAMPLING;
    if (picture->preprocess.resize != BESRA_RESIZE_STRETCH) parts |= BESRA_PREPROCESS_PAD;
    if (picture->takes_bytes) parts |= BESRA_PREPROCESS_NORMALISING;
    if (picture->resizes || picture->type == BESRA_U8) parts |= BESRA_PREPROCESS_CHANNELS;
    besra_state_preprocess(&model->stated, &picture->preprocess, parts, "its graph");
}

static void read_network(besra_builder *b, void *context) {
    survey *s = context;
    besra_model *model = s->model;
    const tf_graph *graph = &s->source->graph;
    tf_picture *picture = &s->source->picture;
    tf_refuse_other_graphs(b, graph);
    s->translator = tf_translator_for(b, graph);
    s->translator.skips_weights = true;
    tf_transpose_stored_weights(&s->translator);
    tf_read_picture(&s->translator, &model->settings, picture);
    model->width = (int)picture->width, model->height = (int)picture->height;
    model->channels = (int)picture->dims[3];
    state_preprocessing(model, picture);
    b->bytes_left = tf_byte_limit(model, (besra_binding){0}); /* Now that the size is known. */
    if (!has_own_nms(graph)) find_outputs(b, s);
}

static void apply_settings(besra_builder *b, const besra_settings *settings, tf_detector *d) {
    if (settings->variances.count)
        memcpy(d->ssd.rule.variances, settings->variances.values, sizeof d->ssd.rule.variances);
    if (!settings->priors.count) return;
    BESRA_EXPECT(b, settings->priors.count == 4 * d->ssd.row_count,
                 "%lld priors were given; expected %lld, one for each of its boxes",
                 (long long)settings->priors.count / 4, (long long)d->ssd.row_count);
    float *corners = BESRA_BUILD_NEW(b, float, 4 * d->ssd.row_count);
    besra_priors_to_corners(settings->priors.values, d->ssd.row_count, false, corners);
    d->priors = corners;
}

static void read_head(besra_builder *b, void *context) {
    survey *s = context;
    tf_translator *t = &s->translator;
    const besra_settings *settings = &s->model->settings;
    tf_detector d = {
        .ssd.head = {.nms_description = "IoU", .preprocessings = "tensorflow|tensorflow-resnet"}};
    const tf_node *opencv = tf_first(t->graph, TF_OPENCV_OP);
    for (int i = 0; i < s->source->output_count; i++) tf_value(t, s->source->outputs[i]);
    s->is_translated = true;
    if (opencv)
        tf_read_opencv_node(t, &d);
    else if (tf_first(t->graph, TF_LITE_OP))
        tf_read_lite_node(t, &d);
    else if (has_own_nms(t->graph))
        tf_read_nms_nodes(t, &d);
    else if (!tf_read_bare_outputs(t, s->source, &d))
        return;
    /* Anchors that the graph computed are for the size at which they were read. */
    s->source->picture.has_own_size |= d.priors != NULL;
    /* After a letterbox, the graph's own outputs are fractions of each picture's own part. */
    if (s->source->picture.preprocess.resize != BESRA_RESIZE_STRETCH) d.ending = TF_NO_NMS_OUTPUTS;
    apply_settings(b, settings, &d);
    if (d.priors) d.priors = keep(b, s->model, d.priors, 16 * (size_t)d.ssd.row_count);
    if (has_own_nms(t->graph))
        set_outputs(b, s, opencv ? opencv->inputs : (tf_ref[]){d.offsets, d.scores}, 2);
    s->source->detector = d;
    s->source->states_head = true;
}

static bool size_is_guessed(const besra_model *model) {
    const tf_model *source = model->source;
    return !source->picture.has_own_size && !model->settings.size.count;
}

/* A graph whose head cannot be read still gives tensors, unless the settings insist on a head. */
static besra_status find_head(besra_builder *b, survey *s) {
    besra_model *model = s->model;
    besra_error why, *error = b->error;
    b->error = &why;
    besra_status status = besra_build_run(b, read_head, s);
    b->error = error;
    if (status == BESRA_OK) return BESRA_OK;
    tf_blame(&s->translator, &why);
    s->translator.node = NULL;
    bool blames_size = status == BESRA_ERR_MALFORMED && size_is_guessed(model);
    const char *hint =
        blames_size ? ". It does not say its input size; give that with `width` and `height`" : "";
    if (status == BESRA_ERR_MEMORY || model->settings.head || model->settings.priors.count ||
        (!s->is_translated && !blames_size))
        return BESRA_FAIL(error, status, "%s%s", why.message, hint);
    const char *problem = besra_region_format(&model->region, "%s%s", why.message, hint);
    model->head.problem = problem;
    return problem ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

static besra_status survey_graph(besra_model *model, tf_model *source, besra_error *error) {
    survey s = {model, source};
    besra_graph scratch = {0};
    int64_t limit = tf_byte_limit(model, (besra_binding){0});
    besra_builder b = {&scratch, error, "", limit, 16 * limit};
    besra_status status = besra_build_run(&b, read_network, &s);
    if (status == BESRA_OK) status = find_head(&b, &s);
    besra_graph_free(&scratch);
    if (s.translator.skipped_rounding)
        besra_model_warn(model,
                         "%s has FakeQuant nodes. Its activations are clamped but not rounded, so "
                         "scores differ a little from TensorFlow's",
                         model->name);
    if (status == BESRA_OK) return BESRA_OK;
    tf_blame(&s.translator, error);
    besra_error_prefix(error, "%s", model->name);
    return status;
}

static besra_status tensorflow_load(besra_model *model, const char *path, besra_bytes file,
                                    const besra_model_options *options, besra_error *error) {
    const char *other = tf_other_file(file);
    if (other) return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "%s: is %s", model->name, other);
    tf_model *source = BESRA_NEW(&model->region, tf_model, 1);
    if (!source) return BESRA_OUT_OF_MEMORY(error);
    model->source = source;
    BESRA_TRY(tf_read_graph(model, path, file, options, &source->graph, error));
    model->layer_count = source->graph.own_count;
    model->parameter_count = source->graph.parameter_count;
    return survey_graph(model, source, error);
}

/* These feature extractors of the Object Detection API all take -1..1. */
static bool has_signed_unit_extractor(const tf_graph *graph) {
    static const char *const scopes[] = {"FeatureExtractor/Mobile", "FeatureExtractor/Inception"};
    for (const tf_node *node = graph->first; node; node = node->next)
        for (size_t i = 0; i < BESRA_COUNT(scopes); i++)
            if (strstr(node->name, scopes[i])) return true;
    return false;
}

static besra_status tensorflow_describe(besra_model *model, const char *path, besra_error *error) {
    (void)path;
    (void)error;
    const tf_model *source = model->source;
    if (has_signed_unit_extractor(&source->graph)) model->head.preprocessings = "tensorflow";
    /* Priors that a user gives confirm the size by their number. A text graph's follow any size. */
    const char *variants = model->head.preprocessings;
    bool is_face_detector = variants && strcmp(variants, "opencv-face") == 0;
    if (size_is_guessed(model) && source->detector.prior_boxes.node && !is_face_detector)
        model->preprocess_problem =
            "nothing says its input size. Its pipeline.config has that; for "
            "most SSDs, give `size=300x300`";
    return BESRA_OK;
}

static bool tensorflow_recognises(besra_bytes file) {
    return tf_is_binary_graph(file) || tf_is_text_graph(file) || tf_other_file(file);
}

const besra_importer besra_tensorflow_importer = {
    .format = "tensorflow",
    .recognises = tensorflow_recognises,
    .load = tensorflow_load,
    .build = tf_build,
    .describe = tensorflow_describe,
    .chooses_outputs = true,
    .has_label_maps = true,
};
