#include "server/kserve/pictures.h"

#include <besra/kit/formats.h>
#include <stdlib.h>
#include <string.h>

enum { RGB_CHANNELS = 3, MAX_SOURCE_BYTES = 32 };
/* What an output's `task` may be beside a besra_task. */
enum { WITH_BOXES = -1, EVERY_TASK = -2 };
/* What a dimension may be beside a number. */
enum { OPEN = -1, KEYPOINTS = -2, CLASSES = -3, MAP_HEIGHT = -4, MAP_WIDTH = -5 };

/* Appends one picture's rows. */
typedef bool row_writer(const besra_record *record, FILE *to);

typedef struct {
    const char *name;
    besra_task task;
    besra_type type;
    bool is_per_detection; /* Otherwise it has a row for each picture. */
    int64_t row_dims[2];   /* 0 where there is none. */
    row_writer *write;
    besra_field field; /* Without a writer, the rows are this field's. */
} output;

static bool write_boxes(const besra_record *record, FILE *to) {
    for (size_t i = 0; i < record->count; i++) {
        const besra_detection *found = &record->detections[i];
        float box[] = {found->x1, found->y1, found->x2, found->y2};
        fwrite(box, sizeof box, 1, to);
    }
    return true;
}

static bool write_scores(const besra_record *record, FILE *to) {
    for (size_t i = 0; i < record->count; i++)
        fwrite(&record->detections[i].score, sizeof(float), 1, to);
    return true;
}

static bool write_class_ids(const besra_record *record, FILE *to) {
    for (size_t i = 0; i < record->count; i++)
        fwrite(&record->detections[i].class_id, sizeof(int32_t), 1, to);
    return true;
}

/* It frees the text, which is NULL if memory ran out. */
static bool write_text(char *text, FILE *to) {
    if (!text) return false;
    kserve_write_string(text, strlen(text), to);
    free(text);
    return true;
}

static bool write_labels(const besra_record *record, FILE *to) {
    for (size_t i = 0; i < record->count; i++) {
        server_label_space space;
        const char *label = server_label(record, record->detections[i].class_id, &space);
        if (!write_text(besra_escape(label, BESRA_ESCAPE_NAME), to)) return false;
    }
    return true;
}

static bool write_count(const besra_record *record, FILE *to) {
    int32_t count = (int32_t)record->count;
    return fwrite(&count, sizeof count, 1, to) == 1;
}

static bool write_line(const besra_record *record, FILE *to) {
    char *line = NULL;
    besra_record_format(record, BESRA_FORMAT_JSONL, &line, NULL);
    return write_text(line, to);
}

static const output outputs[] = {
    {"boxes", WITH_BOXES, BESRA_F32, .is_per_detection = true, .row_dims = {4},
     .write = write_boxes},
    {"scores", WITH_BOXES, BESRA_F32, .is_per_detection = true, .write = write_scores},
    {"class_ids", WITH_BOXES, BESRA_I32, .is_per_detection = true, .write = write_class_ids},
    {"labels", WITH_BOXES, KSERVE_BYTES, .is_per_detection = true, .write = write_labels},
    {"counts", WITH_BOXES, BESRA_I32, .write = write_count},
    {"keypoints", BESRA_TASK_POSE, BESRA_F32, .is_per_detection = true, .row_dims = {KEYPOINTS, 3},
     .field = BESRA_FIELD_KEYPOINTS},
    {"obb", BESRA_TASK_OBB, BESRA_F32, .is_per_detection = true, .row_dims = {5},
     .field = BESRA_FIELD_ORIENTED_BOXES},
    {"boxes_3d", BESRA_TASK_BOX_3D, BESRA_F32, .is_per_detection = true, .row_dims = {7},
     .field = BESRA_FIELD_BOXES_3D},
    {"class_scores", BESRA_TASK_CLASSIFY, BESRA_F32, .row_dims = {CLASSES},
     .field = BESRA_FIELD_CLASS_SCORES},
    {"class_map", BESRA_TASK_SEMANTIC, BESRA_U8, .row_dims = {MAP_HEIGHT, MAP_WIDTH},
     .field = BESRA_FIELD_CLASS_MAP},
    {"depth", BESRA_TASK_DEPTH, BESRA_F32, .row_dims = {MAP_HEIGHT, MAP_WIDTH},
     .field = BESRA_FIELD_DEPTH},
    {"alpha", BESRA_TASK_MATTE, BESRA_U8, .row_dims = {MAP_HEIGHT, MAP_WIDTH},
     .field = BESRA_FIELD_ALPHA},
    {"json", EVERY_TASK, KSERVE_BYTES, .write = write_line},
};

static bool has_output(const server_model *model, const output *o) {
    if (o->task == WITH_BOXES) return server_model_has_boxes(model);
    return o->task == EVERY_TASK || o->task == model->info.task;
}

/* Without a record, what depends on the picture is OPEN. */
static int64_t resolve(int64_t dim, const server_model *model, const besra_record *record) {
    if (dim == KEYPOINTS)
        return (int64_t)(record ? record->keypoint_count : model->info.keypoint_count);
    if (dim > 0) return dim;
    if (!record) return OPEN;
    if (dim == CLASSES) return (int64_t)record->class_score_count;
    return dim == MAP_HEIGHT ? record->map_height : record->map_width;
}

static kserve_tensor shape_of(const output *o, const server_model *model,
                              const besra_record *record) {
    kserve_tensor tensor = {.name = o->name, .type = o->type, .rank = 1, .dims = {OPEN}};
    if (record) tensor.dims[0] = o->is_per_detection ? (int64_t)record->count : 1;
    for (size_t i = 0; i < SERVER_COUNT(o->row_dims) && o->row_dims[i]; i++)
        tensor.dims[tensor.rank++] = resolve(o->row_dims[i], model, record);
    return tensor;
}

json_t *kserve_pictures_signature(const server_model *model) {
    kserve_tensor input = {
        .name = KSERVE_PICTURE_INPUT, .type = KSERVE_BYTES, .rank = 1, .dims = {OPEN}};
    json_t *described = json_array();
    for (const output *o = outputs; o < outputs + SERVER_COUNT(outputs); o++) {
        kserve_tensor tensor = shape_of(o, model, NULL);
        if (has_output(model, o)) json_array_append_new(described, kserve_tensor_describe(&tensor));
    }
    return json_pack("{s:[o], s:o}", "inputs", kserve_tensor_describe(&input), "outputs",
                     described);
}

/* ---- From the input to jobs ------------------------------------------------------------------ */

typedef struct {
    server_job *jobs;
    char (*sources)[MAX_SOURCE_BYTES];
    size_t count;
} batch;

static bool read_threshold(server_call *call, const kserve_request *request, const char *name,
                           float *threshold) {
    const json_t *value = kserve_parameter(request->json, name);
    if (!value) return true;
    if (json_is_number(value))
        return server_set_threshold(call, name, json_number_value(value), threshold);
    return server_read_threshold(call, name, json_is_string(value) ? json_string_value(value) : "",
                                 threshold);
}

/* An unknown one would look as if it had been applied. Triton's own change no result here. */
static bool check_parameters(server_call *call, const kserve_request *request) {
    static const char *const known[] = {"conf",           "iou",         "binary_data_output",
                                        "priority",       "timeout",     "sequence_id",
                                        "sequence_start", "sequence_end"};
    const char *name;
    const json_t *value;
    json_object_foreach(json_object_get(request->json, "parameters"), name, value) {
        size_t i = 0;
        while (i < SERVER_COUNT(known) && strcmp(name, known[i]) != 0) i++;
        if (i == SERVER_COUNT(known))
            return SERVER_REFUSE(&call->failure,
                                 "there is no parameter `%.100s`; expected conf or iou", name);
    }
    const json_t *input = json_array_get(json_object_get(request->json, "inputs"), 0);
    if (!kserve_parameter(input, "conf") && !kserve_parameter(input, "iou")) return true;
    return SERVER_REFUSE(&call->failure,
                         "a threshold is among the input's parameters; expected it among the "
                         "request's");
}

/* Sets the size of pixels that come as [H,W,3] or [N,H,W,3]. */
static bool read_pixel_shape(server_call *call, const kserve_tensor *input, server_job *job) {
    const int64_t *last = input->dims + input->rank;
    if (input->type != BESRA_U8 || input->rank < 3 || input->rank > 4 || last[-1] != RGB_CHANNELS)
        return SERVER_REFUSE(&call->failure, "input `" KSERVE_PICTURE_INPUT
                                             "`: expected picture files as BYTES, or "
                                             "RGB pixels as UINT8 of [H,W,3] or [N,H,W,3]");
    job->height = (uint32_t)last[-3];
    job->width = (uint32_t)last[-2];
    job->size = (size_t)job->width * job->height * RGB_CHANNELS;
    uint64_t most = call->server->max_pixels;
    return job->size / RGB_CHANNELS <= most ||
           SERVER_FAIL(&call->failure, STATUS_TOO_LARGE,
                       "the picture has %u x %u pixels; expected at most %llu in all", job->width,
                       job->height, (unsigned long long)most);
}

static bool make_jobs(server_call *call, const kserve_request *request, batch *b) {
    const kserve_tensor *input = &request->inputs[0];
    bool has_files = input->type == KSERVE_BYTES;
    server_job common = {0};
    if (!check_parameters(call, request) ||
        !read_threshold(call, request, "conf", &common.score_threshold) ||
        !read_threshold(call, request, "iou", &common.iou_threshold) ||
        !(has_files || read_pixel_shape(call, input, &common)))
        return false;
    size_t count = has_files ? 1 : input->size / common.size;
    for (uint32_t i = 0; has_files && i < input->rank; i++) count *= (size_t)input->dims[i];
    if (count > call->server->max_queue)
        return SERVER_FAIL(&call->failure, STATUS_TOO_LARGE,
                           "the request has %zu pictures; expected at most %zu", count,
                           call->server->max_queue);
    b->jobs = calloc(count, sizeof *b->jobs);
    b->sources = calloc(count, sizeof *b->sources);
    if (!b->jobs || !b->sources) return SERVER_OUT_OF_MEMORY(&call->failure);
    const uint8_t *at = input->data;
    for (b->count = 0; b->count < count; b->count++) {
        server_job *job = &b->jobs[b->count];
        *job = common;
        snprintf(b->sources[b->count], MAX_SOURCE_BYTES, KSERVE_PICTURE_INPUT " %zu", b->count);
        job->source = b->sources[b->count];
        if (has_files)
            job->data = kserve_next_string(&at, &job->size);
        else
            job->data = at + b->count * common.size;
    }
    return true;
}

/* ---- From results to outputs ----------------------------------------------------------------- */

static bool append_rows(const output *o, const server_model *model, const server_job *job,
                        kserve_tensor *tensor, FILE *to, server_failure *failure) {
    besra_record record = server_model_record(model, job);
    kserve_tensor rows = shape_of(o, model, &record);
    if (!tensor->name) {
        *tensor = rows;
    } else if (rows.dims[1] == tensor->dims[1] && rows.dims[2] == tensor->dims[2]) {
        tensor->dims[0] += rows.dims[0];
    } else {
        return SERVER_REFUSE(failure,
                             "the pictures differ in size, so `%s` cannot hold them all; "
                             "send them one by one",
                             o->name);
    }
    if (o->write) return o->write(&record, to) || SERVER_OUT_OF_MEMORY(failure);
    besra_field_view view;
    if (besra_results_field(job->results, 0, o->field, &view, sizeof view) && view.size)
        fwrite(view.data, 1, view.size, to);
    return true;
}

/* The pictures' rows follow each other. */
static bool make_output(const output *o, const server_model *model, const batch *b,
                        kserve_tensor *tensor, server_failure *failure) {
    server_buffer rows = {0};
    if (!server_buffer_open(&rows, failure)) return false;
    bool is_done = true;
    for (size_t i = 0; is_done && i < b->count; i++)
        is_done = append_rows(o, model, &b->jobs[i], tensor, rows.file, failure);
    is_done &= server_buffer_close(&rows, failure);
    tensor->data = tensor->owned = rows.data;
    tensor->size = rows.size;
    return is_done;
}

static bool reply(server_call *call, const server_model *model, const kserve_request *request,
                  const batch *b) {
    kserve_tensor tensors[SERVER_COUNT(outputs)] = {0};
    size_t count = 0;
    bool is_done = true;
    for (const output *o = outputs; is_done && o < outputs + SERVER_COUNT(outputs); o++)
        if (has_output(model, o) && kserve_wants_output(request, o->name))
            is_done = make_output(o, model, b, &tensors[count++], &call->failure);
    is_done = is_done && kserve_reply(call, request, tensors, count);
    for (size_t i = 0; i < count; i++) free(tensors[i].owned);
    return is_done;
}

bool kserve_infer_pictures(server_call *call, server_model *model, const kserve_request *request) {
    batch b = {0};
    bool is_done = make_jobs(call, request, &b) &&
                   server_model_detect(model, call->request, b.jobs, b.count, &call->failure) &&
                   reply(call, model, request, &b);
    for (size_t i = 0; i < b.count; i++) server_job_free(&b.jobs[i]);
    free(b.jobs);
    free(b.sources);
    return is_done;
}
