/* besra nms */
#include <besra/post.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/load.h"
#include "cli/npy.h"
#include "cli/report.h"

enum {
    BOXES,
    SCORES,
    WORKSPACE,
    COUNTS,
    TRUNCATED,
    KEPT_BOXES,
    KEPT_SCORES,
    KEPT_CLASSES,
    KEPT_INDICES,
    BUFFER_COUNT
};
enum { WARM_UP_RUNS = 5, DEFAULT_RUNS = 200 };

typedef struct {
    const cli_options *options;
    const char *device;
    cli_array boxes, scores;
    besra_names *names;
    besra_post *post;
    besra_nms_options nms;
    size_t rows;
    besra_buffer *buffers[BUFFER_COUNT];
    besra_output memory[BUFFER_COUNT];
    cli_array results[BUFFER_COUNT];
    besra_error error;
} nms_job;

static int check_shapes(nms_job *job) {
    const besra_tensor_info *boxes = &job->boxes.info, *scores = &job->scores.info;
    if (boxes->rank != 3 || scores->rank != 3 || boxes->dims[2] != 4 ||
        boxes->dims[0] != scores->dims[0] || boxes->dims[1] != scores->dims[1] ||
        scores->dims[0] > INT32_MAX || scores->dims[1] > INT32_MAX || scores->dims[2] > INT32_MAX)
        return cli_say(
            EXIT_FAILED, "%s is %s and %s is %s; expected boxes of BxNx4, then scores of BxNxC",
            job->options->arguments.items[0], cli_format_shape(boxes->dims, boxes->rank).text,
            job->options->arguments.items[1], cli_format_shape(scores->dims, scores->rank).text);
    job->nms.batch = (uint32_t)scores->dims[0];
    job->nms.box_count = (uint32_t)scores->dims[1];
    job->nms.class_count = (uint32_t)scores->dims[2];
    return EXIT_DONE;
}

static cli_classes classes_of(const nms_job *job) {
    return (cli_classes){.names = job->names, .count = job->nms.class_count};
}

/* A NaN is no candidate. */
static int drop_other_classes(nms_job *job) {
    cli_classes classes = classes_of(job);
    int32_t *ids;
    size_t count, next = 0;
    int status = cli_choose_classes(&classes, job->options->classes, &ids, &count);
    for (uint32_t id = 0; status == EXIT_DONE && count && id < classes.count; id++) {
        if (next < count && ids[next] == (int32_t)id && ++next) continue;
        for (size_t at = id; at < job->scores.info.size / sizeof(float); at += classes.count)
            ((float *)job->scores.data)[at] = NAN;
    }
    free(ids);
    return status;
}

static int read_inputs(nms_job *job) {
    const cli_options *options = job->options;
    const char *boxes = options->arguments.items[0], *scores = options->arguments.items[1];
    CLI_TRY(cli_npy_read(boxes, &job->boxes));
    CLI_TRY(cli_npy_read(scores, &job->scores));
    CLI_TRY(check_shapes(job));
    if (options->names)
        CLI_TRY(cli_check(
            besra_names_load(options->names, job->nms.class_count, &job->names, &job->error),
            &job->error));
    bool both_half = job->boxes.info.type == BESRA_F16 && job->scores.info.type == BESRA_F16;
    job->nms.type = options->precision == BESRA_PRECISION_FP16 || (!options->precision && both_half)
                        ? BESRA_F16
                        : BESRA_F32;
    CLI_TRY(cli_array_convert(scores, &job->scores, BESRA_F32));
    CLI_TRY(drop_other_classes(job));
    CLI_TRY(cli_array_convert(scores, &job->scores, job->nms.type));
    return cli_array_convert(boxes, &job->boxes, job->nms.type);
}

static void apply_options(const cli_options *options, besra_nms_options *nms) {
    if (!isnan(options->conf)) nms->score_threshold = options->conf;
    if (!isnan(options->iou)) nms->iou_threshold = options->iou;
    if (options->max_det >= 0) nms->max_detections = (uint32_t)options->max_det;
    if (options->top_k >= 0) nms->top_k = (uint32_t)options->top_k;
    if (options->top_k_per_class >= 0) nms->top_k_per_class = (uint32_t)options->top_k_per_class;
    if (options->no_nms) nms->overlap = BESRA_OVERLAP_NONE;
    nms->agnostic = options->agnostic;
    nms->scores_by_class = 0;
    nms->class_type = BESRA_I32;
}

static int open_device(nms_job *job) {
    bool may_fall_back = strcmp(job->options->device, "auto") == 0;
    job->device = may_fall_back || strcmp(job->options->device, "cuda") == 0 ? "cuda:0"
                                                                             : job->options->device;
    besra_status status = besra_post_create(job->device, &job->post, &job->error);
    if (status == BESRA_OK || !may_fall_back) return cli_check(status, &job->error);
    cli_say(EXIT_DONE, "using the CPU, because %s", job->error.message);
    job->device = "cpu";
    return cli_check(besra_post_create(job->device, &job->post, &job->error), &job->error);
}

static besra_status fill_buffers(nms_job *job) {
    size_t workspace, batch = job->nms.batch, real = job->nms.type == BESRA_F16 ? 2 : 4;
    besra_status status =
        besra_nms_sizes(job->post, &job->nms, &workspace, &job->rows, &job->error);
    if (status != BESRA_OK) return status;
    size_t rows = batch * job->rows;
    const size_t sizes[BUFFER_COUNT] = {
        job->boxes.info.size, job->scores.info.size, workspace, batch * 4, batch * 4,
        rows * 4 * real,      rows * real,           rows * 4,  rows * 4};
    for (int i = 0; status == BESRA_OK && i < BUFFER_COUNT; i++) {
        status = besra_buffer_create(job->device, BESRA_MEMORY_DEVICE, sizes[i], &job->buffers[i],
                                     &job->error);
        job->memory[i] = (besra_output){besra_buffer_data(job->buffers[i]), sizes[i]};
    }
    if (status == BESRA_OK)
        status =
            besra_buffer_write(job->buffers[BOXES], 0, job->boxes.data, sizes[BOXES], &job->error);
    if (status == BESRA_OK)
        status = besra_buffer_write(job->buffers[SCORES], 0, job->scores.data, sizes[SCORES],
                                    &job->error);
    return status;
}

static int time_runs(nms_job *job, const besra_nms_arrays *arrays) {
    size_t runs = job->options->runs ? (size_t)job->options->runs : DEFAULT_RUNS;
    double *times = calloc(WARM_UP_RUNS + runs, sizeof *times);
    if (!times) return cli_say(EXIT_FAILED, "out of memory");
    int status = cli_check(
        besra_nms_time(job->post, &job->nms, arrays, times, WARM_UP_RUNS + runs, &job->error),
        &job->error);
    if (status == EXIT_DONE) {
        cli_spread spread = cli_spread_of(times + WARM_UP_RUNS, runs);
        cli_print_timing(spread, job->nms.batch * 1000 / fmax(spread.median, 1e-6), job->device,
                         job->nms.batch, runs);
        puts("}");
    }
    free(times);
    return status;
}

static int fetch_results(nms_job *job) {
    for (int i = COUNTS; i < BUFFER_COUNT; i++) {
        cli_array *array = &job->results[i];
        *array = (cli_array){{.type = job->nms.type, .size = job->memory[i].size},
                             malloc(job->memory[i].size + 1)};
        if (!array->data) return cli_say(EXIT_FAILED, "out of memory");
        CLI_TRY(cli_check(
            besra_buffer_read(job->buffers[i], 0, array->data, array->info.size, &job->error),
            &job->error));
        if (i == KEPT_BOXES || i == KEPT_SCORES)
            CLI_TRY(cli_array_convert("the results", array, BESRA_F32));
    }
    return EXIT_DONE;
}

static int print_results(const nms_job *job) {
    const int32_t *counts = job->results[COUNTS].data, *truncated = job->results[TRUNCATED].data;
    const int32_t *class_ids = job->results[KEPT_CLASSES].data,
                  *indices = job->results[KEPT_INDICES].data;
    const float *boxes = job->results[KEPT_BOXES].data, *scores = job->results[KEPT_SCORES].data;
    besra_detection *detections = calloc(job->rows + 1, sizeof *detections);
    if (!detections) return cli_say(EXIT_FAILED, "out of memory");
    cli_classes classes = classes_of(job);
    for (size_t image = 0; image < job->nms.batch; image++) {
        cli_report report = {.source = job->options->arguments.items[0],
                             .frame = image,
                             .truncated = truncated[image] != 0,
                             .detections = detections,
                             .count = (size_t)counts[image]};
        for (size_t i = 0, at = image * job->rows; i < report.count; i++, at++)
            detections[i] = (besra_detection){
                boxes[at * 4], boxes[at * 4 + 1], boxes[at * 4 + 2], boxes[at * 4 + 3],
                scores[at],    class_ids[at],     indices[at]};
        cli_print_report(job->options->format ? job->options->format : FORMAT_JSONL, &classes,
                         &report);
    }
    free(detections);
    return EXIT_DONE;
}

static int run(nms_job *job) {
    CLI_TRY(cli_check(
        besra_nms_options_init(&job->nms, sizeof job->nms, job->options->preset, &job->error),
        &job->error));
    apply_options(job->options, &job->nms);
    CLI_TRY(read_inputs(job));
    CLI_TRY(open_device(job));
    CLI_TRY(cli_check(fill_buffers(job), &job->error));
    const besra_output *memory = job->memory;
    besra_nms_arrays arrays = {.struct_size = sizeof arrays,
                               .boxes = {memory[BOXES].data, memory[BOXES].size},
                               .scores = {memory[SCORES].data, memory[SCORES].size},
                               .counts = memory[COUNTS],
                               .truncated = memory[TRUNCATED],
                               .kept_boxes = memory[KEPT_BOXES],
                               .kept_scores = memory[KEPT_SCORES],
                               .kept_classes = memory[KEPT_CLASSES],
                               .kept_indices = memory[KEPT_INDICES],
                               .workspace = memory[WORKSPACE]};
    if (job->options->bench) return time_runs(job, &arrays);
    CLI_TRY(cli_check(besra_nms(job->post, &job->nms, &arrays, NULL, &job->error), &job->error));
    CLI_TRY(fetch_results(job));
    return print_results(job);
}

int cli_nms(const cli_options *options) {
    nms_job job = {.options = options};
    int status = run(&job);
    for (int i = 0; i < BUFFER_COUNT; i++) {
        besra_buffer_destroy(job.buffers[i]);
        free(job.results[i].data);
    }
    besra_post_destroy(job.post);
    besra_names_destroy(job.names);
    free(job.boxes.data);
    free(job.scores.data);
    return status;
}
