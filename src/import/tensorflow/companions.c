/* OpenCV keeps a model in two files: a frozen graph for the weights, and a text graph that restates
 * the network and adds its head. Either one may be named as the model. */
#include <dirent.h>
#include <stdlib.h>

#include "import/tensorflow/source.h"
#include "import/tensorflow/text.h"

typedef struct {
    besra_bytes bytes;
    const char *name;
    tf_graph *graph;
    const tf_graph *weights;
} reading;

static void parse(besra_builder *b, void *context) {
    const reading *r = context;
    besra_bytes wire = r->bytes;
    if (!tf_is_binary_graph(wire)) {
        char *text;
        BESRA_EXPECT(b, tf_is_text_graph(wire), "is no TensorFlow graph");
        BESRA_BUILD_CHECK(b, besra_text_decode(&b->graph->region, wire, "text", &text, b->error));
        wire = besra_text_to_wire(b, text, tf_graph_def_fields);
    }
    tf_parse(b, wire, r->graph);
}

static void link_nodes(besra_builder *b, void *context) {
    const reading *r = context;
    tf_link(b, r->graph, r->weights);
}

/* The builder is here for its region and its limits. */
static besra_status run(besra_model *model, void (*step)(besra_builder *, void *), reading r,
                        besra_error *error) {
    besra_graph memory = {0};
    besra_builder b = {&memory, error, "", TF_LEAST_BYTES + 8 * (int64_t)r.bytes.size};
    besra_status status = besra_build_run(&b, step, &r);
    if (status != BESRA_OK && *b.name) besra_error_prefix(error, "node `%.200s`", b.name);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", r.name);
    besra_region_adopt(&model->region, &memory.region);
    return status;
}

static besra_status parse_file(besra_model *model, const char *path, tf_graph *graph,
                               besra_error *error) {
    besra_bytes bytes;
    BESRA_TRY(besra_file_list_add(&model->files, path, error));
    BESRA_TRY(besra_file_load(path, &bytes, error));
    besra_status status = run(model, parse, (reading){bytes, path, graph}, error);
    besra_file_unload(&bytes);
    return status;
}

static bool has_op(const tf_graph *graph, const char *ops) {
    for (int i = 0; i < graph->node_count; i++)
        if (tf_is(graph->nodes[i], ops)) return true;
    return false;
}

/* Reads the other file of a pair, and joins the two. */
static besra_status join(besra_model *model, const tf_graph *own, const char *other_path,
                         bool own_is_text, tf_graph *joined, besra_error *error) {
    tf_graph other;
    BESRA_TRY(parse_file(model, other_path, &other, error));
    *joined = own_is_text ? *own : other;
    if (!own_is_text && !has_op(joined, TF_OPENCV_OP))
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED, "%s: has no " TF_OPENCV_OP, other_path);
    reading pair = {
        {0}, own_is_text ? model->name : other_path, joined, own_is_text ? &other : own};
    return run(model, link_nodes, pair, error);
}

static bool holds_graph(const char *path, bool as_text) {
    besra_bytes file;
    if (!besra_path_has_extension(path, as_text ? ".pbtxt" : ".pb") ||
        besra_file_load_start(path, BESRA_SIGNATURE_BYTES, &file, NULL) != BESRA_OK)
        return false;
    bool holds = as_text ? tf_is_text_graph(file) : tf_is_binary_graph(file);
    besra_file_unload(&file);
    return holds;
}

static bool have_one_stem(const char *a, const char *b) {
    size_t length = besra_path_stem_length(a);
    return length == besra_path_stem_length(b) && strncmp(a, b, length) == 0;
}

typedef struct {
    const char *path, *rival;
    besra_error misfit; /* Why the last file that was tried does not belong. */
} search;

/* The file with the model's own stem, or else the only one in the folder that fits. */
static search find_companion(besra_model *model, const char *path, const tf_graph *own,
                             bool own_is_text) {
    search found = {0};
    const char *folder =
        besra_region_copy(&model->region, path, (size_t)(besra_path_name(path) - path));
    struct dirent **entries = NULL;
    int count = folder ? scandir(*folder ? folder : ".", &entries, NULL, alphasort) : 0;
    bool is_settled = false;
    for (int i = 0; i < count; free(entries[i++])) {
        const char *other = besra_region_format(&model->region, "%s%s", folder, entries[i]->d_name);
        if (is_settled || !other || !holds_graph(other, !own_is_text)) continue;
        is_settled = have_one_stem(path, other);
        besra_model trial = {.name = model->name, .files.region = &trial.region};
        tf_graph joined;
        besra_status status = join(&trial, own, other, own_is_text, &joined, &found.misfit);
        besra_region_free(&trial.region);
        if (is_settled) found.path = found.rival = NULL;
        if (status == BESRA_OK) *(found.path ? &found.rival : &found.path) = other;
    }
    free((void *)entries);
    return found;
}

besra_status tf_read_graph(besra_model *model, const char *path, besra_bytes file,
                           const besra_model_options *options, tf_graph *graph,
                           besra_error *error) {
    tf_graph own, weights;
    BESRA_TRY(run(model, parse, (reading){file, model->name, &own}, error));
    bool is_text = !tf_is_binary_graph(file);
    *graph = own;
    if ((options->weights || options->weights_path) && !is_text)
        return BESRA_FAIL(error, BESRA_ERR_ARGUMENT,
                          "%s: a frozen graph has its own weights. To use a text graph, name that "
                          "as the model, and this file as its weights",
                          model->name);
    if (options->weights_path) return join(model, &own, options->weights_path, true, graph, error);
    if (options->weights) {
        reading given = {{options->weights, options->weights_size}, "options.weights", &weights};
        BESRA_TRY(run(model, parse, given, error));
        return run(model, link_nodes, (reading){{0}, model->name, graph, &weights}, error);
    }
    bool has_head = has_op(&own, TF_NMS_OPS "|" TF_LITE_OP "|" TF_OPENCV_OP "|Exp") ||
                    model->settings.priors.count;
    besra_error why;
    besra_status alone = run(model, link_nodes, (reading){{0}, model->name, graph}, &why);
    search found = {0};
    if (path && (is_text ? alone != BESRA_OK : alone == BESRA_OK && !has_head))
        found = find_companion(model, path, &own, is_text);
    if (found.rival)
        return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                          "%s: both %s and %s fit it. Name the .pbtxt as the model, and the .pb "
                          "with `weights_path`",
                          model->name, found.path, found.rival);
    if (found.path) return join(model, &own, found.path, is_text, graph, error);
    if (alone != BESRA_OK)
        return BESRA_FAIL(error, alone, "%s%s",
                          *found.misfit.message ? found.misfit.message : why.message,
                          is_text ? "; name its frozen graph with `weights_path`" : "");
    if (*found.misfit.message)
        besra_model_warn(model, "a text graph beside it is not used: %s", found.misfit.message);
    return BESRA_OK;
}
