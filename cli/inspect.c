/* besra inspect */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/load.h"
#include "cli/npy.h"
#include "cli/settings.h"

static bool lacks_weights(const cli_options *options) {
    const char *extension = options->model ? strrchr(options->model, '.') : NULL;
    char *path;
    if (options->weights || !extension || strcmp(extension, ".cfg") != 0 ||
        asprintf(&path, "%.*s.weights", (int)(extension - options->model), options->model) < 0)
        return false;
    bool lacks = access(path, F_OK) != 0;
    free(path);
    return lacks;
}

typedef besra_status port_getter(const besra_engine *, size_t, besra_tensor_info *, size_t,
                                 besra_error *);

static void print_ports(const char *title, const besra_engine *engine, port_getter *get) {
    besra_tensor_info port;
    for (size_t i = 0; get(engine, i, &port, sizeof port, NULL) == BESRA_OK; i++)
        cli_print("%-15s%s: %s %s\n", title, port.name, cli_type_name(port.type),
                  port.is_variable ? "of a shape that depends on the input"
                                   : cli_format_shape(port.dims, port.rank).text);
}

static const char *colours_of(const besra_model_info *model) {
    if (model->channels == 1) return "grey";
    return model->channel_order == BESRA_CHANNELS_BGR ? "bgr" : "rgb";
}

static void print_preprocessing(const besra_model_info *model) {
    static const char *const resizes[] = {[BESRA_RESIZE_DEFAULT] = "",
                                          [BESRA_RESIZE_STRETCH] = "stretch",
                                          [BESRA_RESIZE_LETTERBOX] = "letterbox",
                                          [BESRA_RESIZE_LETTERBOX_TOP_LEFT] = "letterbox-top-left",
                                          [BESRA_RESIZE_CENTRE_CROP] = "centre-crop"};
    if (model->preprocessing_problem) {
        fputs("preprocessing  unknown: ", stdout);
        cli_settings_translate(model->preprocessing_problem, stdout);
        putchar('\n');
        return;
    }
    printf("preprocessing  %s, %s, mean %g,%g,%g, std %g,%g,%g", resizes[model->resize],
           colours_of(model), model->mean[0], model->mean[1], model->mean[2], model->std[0],
           model->std[1], model->std[2]);
    if (model->resize == BESRA_RESIZE_CENTRE_CROP)
        printf(", keeping %g of the short side\n", model->crop_fraction);
    else if (model->resize == BESRA_RESIZE_STRETCH)
        printf("\n");
    else if (model->pad_value < 0)
        printf(", padded with the mean\n");
    else
        printf(", padded with %g\n", model->pad_value);
    if (model->short_side)
        printf("               to each picture's shape, with sides of %u and at most %u\n",
               model->short_side, model->long_side_limit);
    if (model->head && model->preprocessing_source)
        cli_print("               from %s\n", model->preprocessing_source);
    printf("interpolation  %s\n", model->interpolation);
    if (model->settings_path) cli_print("settings       %s\n", model->settings_path);
}

static void print_columns(const char *lines) {
    for (const char *title = "columns"; lines && *lines; title = "") {
        size_t length = strcspn(lines, "\n");
        cli_print("%-15s%.*s\n", title, (int)length, lines);
        lines += length + (lines[length] == '\n');
    }
}

static void print_head(const besra_model_info *model) {
    cli_print("head           %s\n",
              model->head ? model->head : "none; `besra run` gives its tensors");
    if (model->head_problem) {
        char problem[sizeof(besra_error) * 2];
        cli_translate(model->head_problem, problem, sizeof problem);
        cli_print("               %s\n", problem);
    }
    if (!model->head) return;
    print_columns(model->head_columns);
    if (model->task == BESRA_TASK_POSE)
        printf("task           pose, with %u keypoints\n", model->keypoint_count);
    else
        printf("task           %s\n", besra_task_name(model->task));
    if (model->task == BESRA_TASK_DEPTH || model->task == BESRA_TASK_MATTE) return;
    if (model->names_source)
        cli_print("classes        %u, named by %s\n", model->class_count, model->names_source);
    else
        printf("classes        %u, without names; give them with --names\n", model->class_count);
    if (!model->nms) return;
    printf("NMS            %s; conf %g, iou %g\n", model->nms, model->score_threshold,
           model->iou_threshold);
}

static void print_layers(const besra_engine *engine) {
    besra_layer_info layer;
    printf("\n%-15s %-40s %-17s %-20s %9s\n", "layer", "op", "output", "kernel", "MFLOP");
    for (size_t i = 0; besra_engine_get_layer(engine, i, &layer, sizeof layer, NULL) == BESRA_OK;
         i++)
        cli_print("%-15s %-40s %-17s %-20s %9.1f\n", layer.name, layer.op,
                  cli_format_shape(layer.dims, layer.rank).text, layer.kernel,
                  (double)layer.flops * 1e-6);
}

static int inspect(cli_options *options, cli_detector *detector) {
    options->random_weights |= lacks_weights(options);
    CLI_TRY(cli_load_model(options, detector));
    CLI_TRY(cli_create_engine(options, 1, detector));
    const besra_model_info *model = &detector->model_info;
    const besra_engine_info *info = &detector->info;
    cli_print("model          %s (%s%s)\n", options->model, model->format,
              options->random_weights ? ", without its weights" : "");
    print_ports("input", detector->engine, besra_engine_get_input);
    print_ports("output", detector->engine, besra_engine_get_output);
    print_preprocessing(model);
    print_head(model);
    printf("layers         %u in the file, run as %u steps\n", model->layer_count,
           info->layer_count);
    if (info->host_node_count)
        printf("on the host    the last %u nodes, on reference ops, %s\n", info->host_node_count,
               info->can_detect && !info->detects_on_host ? "for `besra run` only"
                                                          : "after every run");
    printf("parameters     %llu\n", (unsigned long long)model->parameter_count);
    printf("FLOPs          %.3f GFLOP a batch\n", (double)info->flops * 1e-9);
    if (info->precision == BESRA_PRECISION_INT8)
        printf("in INT8        %.1f%% of them\n",
               100 * (double)info->int8_flops / (double)info->flops);
    printf("device         %s (%s), %s, %s kernels\n", info->device, info->device_name,
           cli_precision_name(info->precision), info->kernels);
    printf("memory         weights %.3f MB, arena %.3f MB for %.3f MB alive at once\n",
           (double)info->weight_bytes * 1e-6, (double)info->arena_bytes * 1e-6,
           (double)info->live_bytes * 1e-6);
    if (options->layers) print_layers(detector->engine);
    return EXIT_DONE;
}

static int print_operators(void) {
    const char *name, *limits;
    puts("| Operator | Limits |\n|---|---|");
    for (size_t i = 0; (name = besra_onnx_operator(i, &limits)); i++)
        printf("| %s | %s |\n", name, limits ? limits : "");
    return EXIT_DONE;
}

int cli_inspect(const cli_options *options) {
    if (options->operators) return print_operators();
    cli_options own = *options;
    cli_detector detector = {0};
    int status = inspect(&own, &detector);
    cli_close_detector(&detector);
    return status;
}
