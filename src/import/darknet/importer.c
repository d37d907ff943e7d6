/* Loads a Darknet model: checks its cfg, surveys the network, and finds its weights. */
#include <stdio.h>

#include "import/darknet/network.h"

/* Keys that only training reads. Some stock cfgs repeat [net]'s inside a head. */
static const char training_keys[] =
    "absolute angle assisted_excitation batch bias_match burn_in burnin_update channels "
    "class_scale class_thresh classfix clip cls_normalizer coord_scale cos_sim counters_per_class "
    "decay delta_normalizer dets_for_show dets_for_track dont_update dot dropblock "
    "dropblock_size_abs dropblock_size_rel ema_alpha embedding_layer exposure focal_loss "
    "grad_centr height hue ignore_thresh iou_loss iou_normalizer iou_thresh iou_thresh_kind jitter "
    "label_smooth_eps learning_rate log map mask_scale max max_batches max_delta "
    "maxpool_zero_nonmax "
    "momentum noloss noobject_scale obj_normalizer object_scale objectness_smooth onlyforward "
    "policy probability random rescore resize reverse rotate saturation scales show_details "
    "sim_thresh smooth sqrt steps stopbackward stream stretch stretch_sway subdivisions sway "
    "thresh "
    "track_ciou_norm track_history_size train_only_bn truth_thresh uc_normalizer wait_stream width";

static bool has_word(const char *words, const char *word) {
    size_t length = strlen(word);
    for (const char *at = words; length && (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || at[length] == 0)) return true;
    return false;
}

static bool switches_on(const besra_cfg_section *section, const besra_cfg_entry *entry) {
    if (besra_cfg_find(section, entry->key) != entry) return false;
    return strcmp(entry->value, "0") != 0 || strcmp(entry->key, "share_index") == 0;
}

/* Lists everything that Besra does not compute in one message, and warns of likely typos. */
static besra_status check_vocabulary(besra_model *model, const besra_cfg *cfg, besra_error *error) {
    char list[700] = "";
    size_t length = 0;
    for (int i = 1; i < cfg->section_count && length < sizeof list; i++) {
        const besra_cfg_section *section = &cfg->sections[i];
        const besra_darknet_layer *layer = besra_darknet_layer_for(section->name);
        if (!layer)
            length += (size_t)snprintf(list + length, sizeof list - length, ", [%.40s] on line %d",
                                       section->name, section->line);
        for (int k = 0; layer && k < section->entry_count && length < sizeof list; k++) {
            const besra_cfg_entry *entry = &section->entries[k];
            if (has_word(layer->refused, entry->key)) {
                if (switches_on(section, entry))
                    length += (size_t)snprintf(list + length, sizeof list - length,
                                               ", %s=%.40s on line %d", entry->key, entry->value,
                                               entry->line);
            } else if (!has_word(layer->keys, entry->key) && !has_word(training_keys, entry->key)) {
                besra_model_warn(model,
                                 "%s line %d: [%s] has no key `%.40s`; ignored, as by Darknet",
                                 model->name, entry->line, section->name, entry->key);
            }
        }
    }
    if (length == 0) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "%s: Besra does not compute %s%s. docs/darknet.md lists what it does",
                      model->name, list + 2, length < sizeof list ? "" : " and more");
}

static besra_status read_net(besra_model *model, const besra_cfg_section *net, besra_error *error) {
    bool letterbox;
    BESRA_TRY(besra_cfg_int(net, "width", 0, 1, BESRA_DARKNET_MAX_COUNT, &model->width, error));
    BESRA_TRY(besra_cfg_int(net, "height", 0, 1, BESRA_DARKNET_MAX_COUNT, &model->height, error));
    BESRA_TRY(
        besra_cfg_int(net, "channels", 0, 1, BESRA_DARKNET_MAX_COUNT, &model->channels, error));
    BESRA_TRY(besra_cfg_flag(net, "letter_box", &letterbox, error));
    besra_preprocess rule = {
        .resize = letterbox ? BESRA_RESIZE_LETTERBOX : BESRA_RESIZE_STRETCH,
        .channel_order = BESRA_CHANNELS_RGB,
        .std = {255, 255, 255},
        .pad_value = 127.5f,
        .sampling = BESRA_SAMPLE_AS_DARKNET,
    };
    besra_state_preprocess(&model->stated, &rule, BESRA_PREPROCESS_ALL, "its cfg");
    return BESRA_OK;
}

static besra_status read_cfg(besra_model *model, besra_bytes file, besra_cfg *cfg,
                             besra_error *error) {
    BESRA_TRY(besra_cfg_parse(&model->region, file, model->name, cfg, error));
    if (cfg->section_count < 2 || !has_word("net network", cfg->sections[0].name))
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: has %d sections, the first being [%.40s]; expected a Darknet cfg, "
                          "with [net] and then at least one layer",
                          model->name, cfg->section_count,
                          cfg->section_count ? cfg->sections[0].name : "");
    model->layer_count = cfg->section_count - 1;
    BESRA_TRY(check_vocabulary(model, cfg, error));
    besra_status status = read_net(model, &cfg->sections[0], error);
    if (status != BESRA_OK)
        besra_error_prefix(error, "%s line %d, [net]", model->name, cfg->sections[0].line);
    return status;
}

static besra_status survey(besra_model *model, besra_darknet *darknet, besra_error *error) {
    size_t layers = (size_t)model->layer_count;
    darknet->head_inputs = BESRA_NEW(&model->region, int, layers);
    /* The thresholds of `darknet detector test`. */
    darknet->head = (besra_head){.levels = BESRA_NEW(&model->region, besra_head_level, layers),
                                 .unit = {1, 1},
                                 .score = {0.25f},
                                 .overlap = {.threshold = 0.45f}};
    if (!darknet->head_inputs || !darknet->head.levels) return BESRA_OUT_OF_MEMORY(error);
    besra_graph graph = {0};
    besra_darknet_builder builder = {.darknet = darknet,
                                     .graph = &graph,
                                     .error = error,
                                     .survey = model,
                                     .head = &darknet->head,
                                     .next_part = &darknet->parts};
    besra_status status =
        besra_darknet_build(model, &builder, (besra_binding){1, model->width, model->height});
    besra_graph_free(&graph);
    model->parameter_count = (uint64_t)builder.floats_taken;
    return status;
}

static besra_status find_weights(besra_model *model, besra_darknet *darknet, const char *path,
                                 const besra_model_options *options, besra_error *error) {
    if (options->random_weights) return besra_darknet_invent_weights(darknet, model, error);
    if (options->weights) {
        besra_bytes copy = {
            besra_region_copy(&model->region, options->weights, options->weights_size),
            options->weights_size};
        if (!copy.data) return BESRA_OUT_OF_MEMORY(error);
        return besra_darknet_read_weights(darknet, model, copy, "weights in memory", error);
    }
    const char *weights = options->weights_path;
    if (!weights && !path)
        return BESRA_FAIL(error, BESRA_ERR_ARGUMENT,
                          "a Darknet cfg in memory needs options.weights or options.weights_path");
    if (!weights) {
        weights = besra_region_format(&model->region, "%.*s.weights",
                                      (int)besra_path_stem_length(path), path);
        if (!weights) return BESRA_OUT_OF_MEMORY(error);
        if (!besra_file_exists(weights))
            return BESRA_FAIL(
                error, BESRA_ERR_IO,
                "%s: its weights are not beside it, as %s. Name them with `weights_path`, "
                "or time the model with `random_weights`",
                path, weights);
    }
    BESRA_TRY(besra_file_list_add(&model->files, weights, error));
    BESRA_TRY(besra_file_load(weights, &model->weights_file, error));
    return besra_darknet_read_weights(darknet, model, model->weights_file, weights, error);
}

static bool ends_in_softmax(const besra_cfg *cfg) {
    const besra_cfg_section *last = &cfg->sections[cfg->section_count - 1];
    if (strcmp(last->name, "cost") == 0) last--;
    return has_word("softmax soft", last->name);
}

static besra_status darknet_load(besra_model *model, const char *path, besra_bytes file,
                                 const besra_model_options *options, besra_error *error) {
    besra_darknet *darknet = BESRA_NEW(&model->region, besra_darknet, 1);
    if (!darknet) return BESRA_OUT_OF_MEMORY(error);
    model->source = darknet;
    BESRA_TRY(read_cfg(model, file, &darknet->cfg, error));
    const besra_settings *settings = &model->settings;
    if (settings->head || settings->priors.count || settings->anchors.count ||
        settings->variances.count)
        return BESRA_FAIL(
            error, BESRA_ERR_ARGUMENT,
            "%s: a cfg describes its own head; leave out the head, priors, anchors and variances",
            model->name);
    if (settings->size.count)
        model->width = (int)settings->size.values[0], model->height = (int)settings->size.values[1];
    BESRA_TRY(survey(model, darknet, error));
    /* As `darknet classifier predict`. */
    if (!darknet->head.kind && ends_in_softmax(&darknet->cfg))
        model->stated.rule.resize = BESRA_RESIZE_CENTRE_CROP;
    else if (!darknet->head.kind && !settings->task)
        model->head.problem = "it has no detection head, and does not end in [softmax]";
    return find_weights(model, darknet, path, options, error);
}

static besra_status darknet_build(const besra_model *model, besra_binding binding,
                                  besra_instance *instance, besra_hints *hints,
                                  besra_error *error) {
    const besra_darknet *darknet = model->source;
    besra_darknet_builder builder = {.darknet = darknet, .graph = &instance->graph, .error = error};
    const besra_input_shape *shape = binding.shapes;
    bool has_shape =
        binding.shape_count && shape->rank == 4 && shape->dims[BESRA_AXIS_C] == model->channels;
    if (!binding.batch) binding.batch = has_shape ? shape->dims[BESRA_AXIS_N] : 1;
    if (!binding.width) binding.width = has_shape ? shape->dims[BESRA_AXIS_W] : model->width;
    if (!binding.height) binding.height = has_shape ? shape->dims[BESRA_AXIS_H] : model->height;
    if (darknet->head.kind) hints->darknet = &darknet->head;
    return besra_darknet_build(model, &builder, binding);
}

/* Any text with a bracket: the parser then says best what is wrong with it. */
static bool darknet_recognises(besra_bytes file) {
    bool is_utf16 = file.size >= 2 && (file.data[0] ^ file.data[1]) == 1 && file.data[0] >= 0xfe;
    return (is_utf16 || !memchr(file.data, 0, file.size)) && memchr(file.data, '[', file.size);
}

const besra_importer besra_darknet_importer = {
    .format = "darknet",
    .recognises = darknet_recognises,
    .load = darknet_load,
    .build = darknet_build,
};
