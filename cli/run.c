/* besra run */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/load.h"
#include "cli/npy.h"

typedef struct {
    cli_options options;
    cli_detector detector;
    cli_array *inputs, *outputs;
    besra_tensor *tensors; /* The inputs, then the outputs. */
} tensor_job;

/* A file whose own name holds a = is not split. */
static const char *file_of(const char *input) {
    const char *equals = strchr(input, '=');
    return equals && access(input, F_OK) != 0 ? equals + 1 : input;
}

static int read_inputs(tensor_job *job) {
    cli_options *options = &job->options;
    job->inputs = calloc(options->inputs.count, sizeof *job->inputs);
    if (!job->inputs) return cli_say(EXIT_FAILED, "out of memory");
    for (size_t i = 0; i < options->inputs.count; i++)
        CLI_TRY(cli_npy_read(file_of(options->inputs.items[i]), &job->inputs[i]));
    const besra_tensor_info *first = &job->inputs[0].info;
    /* Any other input is refused below, with the shape that was expected. */
    if (first->rank != 4 || !first->size || first->size > INT32_MAX * sizeof(float) ||
        first->dims[1] != job->detector.model_info.channels)
        return EXIT_DONE;
    if (!options->batch) options->batch = (int)first->dims[0];
    if (!options->size.width)
        options->size = (cli_size){(uint32_t)first->dims[3], (uint32_t)first->dims[2]};
    return EXIT_DONE;
}

static int bind_input(tensor_job *job, size_t given) {
    const char *input = job->options.inputs.items[given], *path = file_of(input);
    cli_array *array = &job->inputs[given];
    besra_tensor_info port = {0};
    for (size_t i = 0;
         besra_engine_get_input(job->detector.engine, i, &port, sizeof port, NULL) == BESRA_OK;
         i++) {
        size_t length = strlen(port.name);
        bool matches = path == input
                           ? i == given
                           : input + length + 1 == path && strncmp(input, port.name, length) == 0;
        if (!matches) continue;
        if (job->tensors[i].data)
            return cli_say(EXIT_USAGE, "the input `%s` is given twice", port.name);
        if (port.rank != array->info.rank ||
            memcmp(port.dims, array->info.dims, port.rank * sizeof *port.dims) != 0)
            return cli_say(EXIT_FAILED, "%s: is %s; expected %s for the input `%s`", path,
                           cli_format_shape(array->info.dims, array->info.rank).text,
                           cli_format_shape(port.dims, port.rank).text, port.name);
        CLI_TRY(cli_array_convert(path, array, port.type));
        job->tensors[i] =
            (besra_tensor){sizeof(besra_tensor), BESRA_MEMORY_HOST, array->data, array->info.size};
        return EXIT_DONE;
    }
    return cli_say(EXIT_USAGE,
                   "--input %s: the model has no such input; expected a name such as `%s`", input,
                   port.name);
}

static int write_output(const tensor_job *job, uint32_t index) {
    const cli_array *array = &job->outputs[index];
    char *path;
    if (asprintf(&path, "%s/output%u.npy", job->options.output_dir, index) < 0)
        return cli_say(EXIT_FAILED, "out of memory");
    int status = cli_npy_write(path, array);
    if (status == EXIT_DONE)
        printf("%s: %s, %s %s\n", path, array->info.name, cli_type_name(array->info.type),
               cli_format_shape(array->info.dims, array->info.rank).text);
    free(path);
    return status;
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
        if (!(array->data = malloc(array->info.size))) return cli_say(EXIT_FAILED, "out of memory");
        job->tensors[inputs + i] =
            (besra_tensor){sizeof(besra_tensor), BESRA_MEMORY_HOST, array->data, array->info.size};
    }
    CLI_TRY(cli_make_directory(options->output_dir));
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
    for (size_t i = 0; job.outputs && i < job.detector.info.output_count; i++)
        free(job.outputs[i].data);
    free(job.inputs);
    free(job.outputs);
    free(job.tensors);
    cli_close_detector(&job.detector);
    return status;
}
