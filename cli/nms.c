/* besra nms */
#include <besra/kit/formats.h>
#include <besra/post.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/load.h"
#include "cli/npy.h"
#include "cli/timing.h"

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

/* A NaN is no candidate. */
static int drop_other_classes(nms_job *job) {
    uint32_t class_count = job->nms.class_count;
    int32_t *ids;
    size_t id_count;
    int status =
        cli_find_classes(job->options->classes, NULL, job->names, class_count, &ids, &id_count);
    float *scores = job->scores.data;
    size_t score_count = job->scores.info.size / sizeof *scores, next = 0;
    for (uint32_t id = 0; id_count && id < class_count; id++) {
        if (next < id_count && ids[next] == (int32_t)id)
            next++;
        else
            for (size_t at = id; at < score_count; at += class_count) scores[at] = NAN;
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
    bool is_half = options->precision ? options->precision == BESRA_PRECISION_FP16 : both_half;
    job->nms.type = is_half ? BESRA_F16 : BESRA_F32;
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
    cli_tell_of_fallback(job->error.message);
    job->device = "cpu";
    return cli_check(besra_post_create(job->device, &job->post, &job->error), &job->error);
}

static besra_status fill_buffers(nms_job *job) {
    size_t workspace;
    besra_status status =
        besra_nms_sizes(job->post, &job->nms, &workspace, &job->rows, &job->error);
    if (status != BESRA_OK) return status;
    size_t batch = job->nms.batch, rows = batch * job->rows;
    size_t real_size = job->nms.type == BESRA_F16 ? sizeof(uint16_t) : sizeof(float);
    const size_t sizes[BUFFER_COUNT] = {[BOXES] = job->boxes.info.size,
                                        [SCORES] = job->scores.info.size,
                                        [WORKSPACE] = workspace,
                                        [COUNTS] = batch * sizeof(int32_t),
                                        [TRUNCATED] = batch * sizeof(int32_t),
                                        [KEPT_BOXES] = rows * 4 * real_size,
                                        [KEPT_SCORES] = rows * real_size,
                                        [KEPT_CLASSES] = rows * sizeof(int32_t),
                                        [KEPT_INDICES] = rows * sizeof(int32_t)};
    for (int i = 0; status == BESRA_OK && i < BUFFER_COUNT; i++) {
        status = besra_buffer_create(job->device, BESRA_MEMORY_DEVICE, sizes[i], &job->buffers[i],
                                     &job->error);
        job->memory[i] =
            (besra_output){.data = besra_buffer_data(job->buffers[i]), .size = sizes[i]};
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
        cli_latency latency = cli_latency_of(times + WARM_UP_RUNS, runs);
        double rate = cli_images_per_second(job->nms.batch, latency.median_ms);
        status = cli_print_json(cli_timing_json(latency, rate, job->device, job->nms.batch));
    }
    free(times);
    return status;
}

static int fetch_results(nms_job *job) {
    for (int i = COUNTS; i < BUFFER_COUNT; i++) {
        cli_array *array = &job->results[i];
        size_t size = job->memory[i].size;
        *array =
            (cli_array){.info = {.type = job->nms.type, .size = size}, .data = malloc(size + 1)};
        if (!array->data) return cli_say(EXIT_FAILED, "out of memory");
        CLI_TRY(cli_check(
            besra_buffer_read(job->buffers[i], 0, array->data, array->info.size, &job->error),
            &job->error));
        if (i == KEPT_BOXES || i == KEPT_SCORES)
            CLI_TRY(cli_array_convert("the results", array, BESRA_F32));
    }
    return EXIT_DONE;
}

static besra_detection kept_detection(const nms_job *job, size_t row) {
    const float *box = (const float *)job->results[KEPT_BOXES].data + 4 * row;
    return (besra_detection){.x1 = box[0],
                             .y1 = box[1],
                             .x2 = box[2],
                             .y2 = box[3],
                             .score = ((const float *)job->results[KEPT_SCORES].data)[row],
                             .class_id = ((const int32_t *)job->results[KEPT_CLASSES].data)[row],
                             .index = ((const int32_t *)job->results[KEPT_INDICES].data)[row]};
}

static int print_image(nms_job *job, size_t image, besra_detection *detections,
                       const char *const *names) {
    const int32_t *counts = job->results[COUNTS].data, *truncated = job->results[TRUNCATED].data;
    besra_record record = {.struct_size = sizeof record,
                           .source = job->options->arguments.items[0],
                           .frame = image,
                           .truncated = truncated[image] != 0,
                           .detections = detections,
                           .count = (size_t)counts[image],
                           .class_names = names,
                           .class_count = job->nms.class_count};
    for (size_t i = 0; i < record.count; i++)
        detections[i] = kept_detection(job, image * job->rows + i);
    besra_format format = job->options->format ? job->options->format : BESRA_FORMAT_JSONL;
    char *text;
    CLI_TRY(cli_check(besra_record_format(&record, format, &text, &job->error), &job->error));
    fputs(text, stdout);
    fflush(stdout); /* So that a signal leaves whole lines. */
    free(text);
    return EXIT_DONE;
}

static int print_results(nms_job *job) {
    besra_detection *detections = calloc(job->rows + 1, sizeof *detections);
    const char **names = calloc((size_t)job->nms.class_count + 1, sizeof *names);
    int status = EXIT_DONE;
    if (detections && names) {
        for (uint32_t id = 0; id < job->nms.class_count; id++)
            names[id] = besra_names_get(job->names, (int32_t)id);
        for (size_t image = 0; status == EXIT_DONE && image < job->nms.batch; image++)
            status = print_image(job, image, detections, names);
    } else {
        status = cli_say(EXIT_FAILED, "out of memory");
    }
    free(names);
    free(detections);
    return status;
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
                               .boxes = {.data = memory[BOXES].data, .size = memory[BOXES].size},
                               .scores = {.data = memory[SCORES].data, .size = memory[SCORES].size},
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
