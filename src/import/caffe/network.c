#include "import/caffe/network.h"

#include <dirent.h>
#include <stdlib.h>

#include "base/text.h"
#include "import/caffe/instance.h"

/* Limits on what reading may take. Text becomes several times as long on its way. */
enum { LEAST_BYTES = 16 << 20, BYTES_PER_TEXT_BYTE = 64, BYTES_PER_WEIGHTS_BYTE = 4 };

typedef struct {
    besra_bytes bytes;
    const char *name;
    caffe_net *net;
} reading;

static void read_prototxt(besra_builder *b, void *context) {
    const reading *r = context;
    char *text;
    b->bytes_left += BYTES_PER_TEXT_BYTE * (int64_t)r->bytes.size;
    BESRA_BUILD_CHECK(b, besra_text_decode(&b->graph->region, r->bytes, "text", &text, b->error));
    caffe_read_prototxt(b, text, r->net);
    caffe_check_types(b, r->net);
}

static void read_caffemodel(besra_builder *b, void *context) {
    const reading *r = context;
    const char *impostor = besra_bytes_impostor(r->bytes);
    BESRA_EXPECT(b, !impostor, "is %s; expected a caffemodel. Is the download complete?", impostor);
    b->bytes_left += BYTES_PER_WEIGHTS_BYTE * (int64_t)r->bytes.size;
    caffe_read_caffemodel(b, r->bytes, r->net);
}

/* The builder is here for its region and its limits. */
static besra_status run(besra_model *model, void (*step)(besra_builder *, void *), reading r,
                        besra_error *error) {
    besra_graph memory = {0};
    besra_builder b = {.graph = &memory, .error = error, .name = "", .bytes_left = LEAST_BYTES};
    besra_status status = besra_build_run(&b, step, &r);
    if (status != BESRA_OK && *b.name) besra_error_prefix(error, "layer `%.200s`", b.name);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", r.name);
    besra_region_adopt(&model->region, &memory.region);
    return status;
}

static int is_caffemodel(const struct dirent *entry) {
    return entry->d_name[0] != '.' && besra_path_has_extension(entry->d_name, ".caffemodel");
}

/* The file with the prototxt's stem, or else the only one in its folder. */
static besra_status find_caffemodel(besra_model *model, const char *path, const char **found,
                                    besra_error *error) {
    besra_region *region = &model->region;
    const char *own =
        besra_region_format(region, "%.*s.caffemodel", (int)besra_path_stem_length(path), path);
    const char *folder = besra_region_copy(region, path, (size_t)(besra_path_name(path) - path));
    if (!own || !folder) return BESRA_OUT_OF_MEMORY(error);
    *found = own;
    if (besra_file_exists(own)) return BESRA_OK;
    struct dirent **entries = NULL;
    int count = scandir(*folder ? folder : ".", &entries, is_caffemodel, NULL);
    if (count == 1) *found = besra_region_format(region, "%s%s", folder, entries[0]->d_name);
    for (int i = 0; i < count; i++) free(entries[i]);
    free((void *)entries);
    if (count == 1) return *found ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
    return BESRA_FAIL(error, BESRA_ERR_IO,
                      "%s: there is no %s, and %s caffemodel beside it; give its weights with "
                      "`weights_path`",
                      model->name, besra_path_name(own), count > 1 ? "more than one" : "no other");
}

static besra_status read_weights(besra_model *model, const char *path,
                                 const besra_model_options *options, caffe_net *net,
                                 besra_error *error) {
    if (options->random_weights) return caffe_invent_weights(model, net, error);
    if (options->weights) {
        reading given = {{options->weights, options->weights_size}, "options.weights", net};
        return run(model, read_caffemodel, given, error);
    }
    reading file = {.name = options->weights_path, .net = net};
    BESRA_REQUIRE(error, file.name || path, "%s: a prototxt needs `weights` or `weights_path`",
                  model->name);
    if (!file.name) BESRA_TRY(find_caffemodel(model, path, &file.name, error));
    BESRA_TRY(besra_file_list_add(&model->files, file.name, error));
    BESRA_TRY(besra_file_load(file.name, &file.bytes, error));
    besra_status status = run(model, read_caffemodel, file, error);
    besra_file_unload(&file.bytes);
    return status;
}

besra_status caffe_read_network(besra_model *model, const char *path, besra_bytes file,
                                const besra_model_options *options, besra_error *error) {
    caffe_net *net = BESRA_NEW(&model->region, caffe_net, 1);
    if (!net) return BESRA_OUT_OF_MEMORY(error);
    model->source = net;
    BESRA_TRY(run(model, read_prototxt, (reading){file, model->name, net}, error));
    const int64_t *dims = net->input_shape.dims;
    const besra_numbers *size = &model->settings.size;
    model->channels = (int)dims[BESRA_AXIS_C];
    model->width = size->count ? (int)size->values[0] : (int)dims[BESRA_AXIS_W];
    model->height = size->count ? (int)size->values[1] : (int)dims[BESRA_AXIS_H];
    model->layer_count = net->layer_count;
    BESRA_TRY(read_weights(model, path, options, net, error));
    model->parameter_count = net->parameter_count;
    return BESRA_OK;
}
