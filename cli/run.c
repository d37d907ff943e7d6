/* besra run */
#include <besra/kit/formats.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/load.h"
#include "cli/npy.h"

typedef struct {
    cli_options options;
    cli_detector detector;
    cli_array *inputs, *outputs;
    char **names;          /* Of the inputs that were given with one. */
    besra_tensor *tensors; /* The inputs, then the outputs. */
    besra_files *files;
    char **paths; /* Of the outputs. */
} tensor_job;

/* A file whose own name holds a = is not split. */
static const char *file_of(const char *input) {
    const char *equals = strchr(input, '=');
    return equals && access(input, F_OK) != 0 ? equals + 1 : input;
}

static int read_inputs(tensor_job *job) {
    const cli_list *given = &job->options.inputs;
    job->inputs = calloc(given->count, sizeof *job->inputs);
    job->names = calloc(given->count, sizeof *job->names);
    job->detector.shapes = calloc(given->count, sizeof *job->detector.shapes);
    if (!job->inputs || !job->names || !job->detector.shapes)
        return cli_say(EXIT_FAILED, "out of memory");
    for (size_t i = 0; i < given->count; i++) {
        const char *input = given->items[i], *path = file_of(input);
        const besra_tensor_info *info = &job->inputs[i].info;
        CLI_TRY(cli_npy_read(path, &job->inputs[i]));
        if (path != input && !(job->names[i] = strndup(input, (size_t)(path - 1 - input))))
            return cli_say(EXIT_FAILED, "out of memory");
        /* An empty one is refused below, with the shape that was expected. */
        job->detector.shapes[i] = (besra_input_shape){
            .name = job->names[i], .dims = info->dims, .rank = info->size ? info->rank : 0};
    }
    return EXIT_DONE;
}

static besra_tensor tensor_of(const cli_array *array) {
    return (besra_tensor){.struct_size = sizeof(besra_tensor),
                          .memory = BESRA_MEMORY_HOST,
                          .data = array->data,
                          .size = array->info.size};
}

static int bind_input(tensor_job *job, size_t given) {
    const char *input = job->options.inputs.items[given], *path = file_of(input);
    cli_array *array = &job->inputs[given];
    besra_tensor_info port = {0};
    for (size_t i = 0;
         besra_engine_get_input(job->detector.engine, i, &port, sizeof port, NULL) == BESRA_OK;
         i++) {
        if (job->names[given] ? strcmp(job->names[given], port.name) != 0 : i != given) continue;
        if (job->tensors[i].data)
            return cli_say(EXIT_USAGE, "the input `%s` is given twice", port.name);
        if (port.rank != array->info.rank ||
            memcmp(port.dims, array->info.dims, port.rank * sizeof *port.dims) != 0)
            return cli_say(EXIT_FAILED, "%s: is %s; expected %s for the input `%s`", path,
                           cli_format_shape(array->info.dims, array->info.rank).text,
                           cli_format_shape(port.dims, port.rank).text, port.name);
        CLI_TRY(cli_array_convert(path, array, port.type));
        job->tensors[i] = tensor_of(array);
        return EXIT_DONE;
    }
    return cli_say(EXIT_USAGE,
                   "--input %s: the model has no such input; expected a name such as `%s`", input,
                   port.name);
}

/* Refuses before the network runs, and before any output is replaced. */
static int name_outputs(tensor_job *job) {
    const cli_options *options = &job->options;
    besra_error error;
    CLI_TRY(cli_check(besra_files_create(options->overwrite, &job->files, &error), &error));
    CLI_TRY(cli_check(besra_files_protect_model(job->files, job->detector.model, &error), &error));
    CLI_TRY(cli_check(besra_files_protect(job->files, options->calibration, &error), &error));
    for (size_t i = 0; i < options->inputs.count; i++) {
        const char *path = file_of(options->inputs.items[i]);
        CLI_TRY(cli_check(besra_files_protect(job->files, path, &error), &error));
    }
    job->paths = calloc(job->detector.info.output_count, sizeof *job->paths);
    if (!job->paths) return cli_say(EXIT_FAILED, "out of memory");
    for (uint32_t i = 0; i < job->detector.info.output_count; i++) {
        char *path;
        if (asprintf(&path, "%s/output%u.npy", options->output_dir, i) < 0)
            return cli_say(EXIT_FAILED, "out of memory");
        job->paths[i] = path;
        CLI_TRY(cli_check(besra_files_check(job->files, job->paths[i], BESRA_PATH_DERIVED, &error),
                          &error));
    }
    return EXIT_DONE;
}

static int write_output(const tensor_job *job, uint32_t index) {
    besra_tensor_info info;
    besra_engine_get_output(job->detector.engine, index, &info, sizeof info, NULL);
    besra_array array = {.type = info.type,
                         .rank = info.rank,
                         .data = info.is_variable ? (void *)info.data : job->outputs[index].data,
                         .size = info.size};
    memcpy(array.dims, info.dims, sizeof array.dims);
    const char *path = job->paths[index];
    besra_error error;
    CLI_TRY(
        cli_check(besra_array_write(job->files, path, BESRA_PATH_DERIVED, &array, &error), &error));
    cli_print("%s: %s, %s %s\n", path, info.name, cli_type_name(info.type),
              cli_format_shape(info.dims, info.rank).text);
    return EXIT_DONE;
}

static int run(tensor_job *job) {
    const cli_options *options = &job->options;
    if (!options->inputs.count || !options->output_dir)
        return cli_say(EXIT_USAGE, "run needs --input FILE.npy and --output-dir DIR");
    CLI_TRY(cli_load_model(options, &job->detector));
    CLI_TRY(read_inputs(job));
    CLI_TRY(cli_create_engine(options, 1, &job->detector));
    uint32_t inputs = job->detector.info.input_count, outputs = job->detector.info.output_count;
    if (options->inputs.count != inputs)
        return cli_say(EXIT_USAGE, "--input is given %zu times; the model has %u",
                       options->inputs.count, inputs);
    job->tensors = calloc((size_t)inputs + outputs, sizeof *job->tensors);
    job->outputs = calloc(outputs, sizeof *job->outputs);
    if (!job->tensors || !job->outputs) return cli_say(EXIT_FAILED, "out of memory");
    for (size_t i = 0; i < inputs; i++) CLI_TRY(bind_input(job, i));
    besra_error error;
    for (size_t i = 0; i < outputs; i++) {
        cli_array *array = &job->outputs[i];
        CLI_TRY(cli_check(besra_engine_get_output(job->detector.engine, i, &array->info,
                                                  sizeof array->info, &error),
                          &error));
        if (!array->info.is_variable && !(array->data = malloc(array->info.size + 1)))
            return cli_say(EXIT_FAILED, "out of memory");
        job->tensors[inputs + i] = tensor_of(array);
    }
    CLI_TRY(name_outputs(job));
    besra_status status = besra_engine_run(job->detector.engine, job->tensors, inputs,
                                           job->tensors + inputs, outputs, &error);
    /* Outputs that overflowed are written too, to show where. */
    for (uint32_t i = 0; (status == BESRA_OK || status == BESRA_ERR_NUMERIC) && i < outputs; i++)
        CLI_TRY(write_output(job, i));
    return cli_check(status, &error);
}

int cli_run(const cli_options *options) {
    tensor_job job = {.options = *options};
    int status = run(&job);
    for (size_t i = 0; job.inputs && i < options->inputs.count; i++) free(job.inputs[i].data);
    for (size_t i = 0; job.names && i < options->inputs.count; i++) free(job.names[i]);
    free(job.names);
    for (size_t i = 0; job.outputs && i < job.detector.info.output_count; i++)
        free(job.outputs[i].data);
    for (size_t i = 0; job.paths && i < job.detector.info.output_count; i++) free(job.paths[i]);
    free(job.paths);
    besra_files_destroy(job.files);
    free(job.inputs);
    free(job.outputs);
    free(job.tensors);
    cli_close_detector(&job.detector);
    return status;
}
