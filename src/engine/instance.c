#include "engine/instance.h"

#include "heads/recognise.h"
#include "heads/stated.h"
#include "model/first_nodes.h"
#include "passes/passes.h"

/* Limits on what simplifying and the head may add to a graph. */
enum {
    LEAST_BYTES = 256 << 20,
    BYTES_PER_PARAMETER = 64,
    BYTES_PER_PIXEL = 64, /* Anchors and grids grow with the picture. */
    WORK_PER_BYTE = 16
};

typedef struct {
    const besra_model *model;
    besra_instance *instance;
    besra_hints hints;
    /* Only while the head is being learnt. */
    besra_head head;
    besra_stated_preprocess *stated;
} instance_job;

static besra_status run_stage(instance_job *job, void (*stage)(besra_builder *b, void *context),
                              besra_error *error) {
    int64_t pixels = BESRA_MIN(job->hints.width * job->hints.height, INT32_MAX);
    int64_t limit = LEAST_BYTES + BYTES_PER_PARAMETER * (int64_t)job->model->parameter_count +
                    BYTES_PER_PIXEL * pixels;
    besra_builder b = {.graph = &job->instance->graph,
                       .error = error,
                       .name = "head",
                       .bytes_left = limit,
                       .work_left = WORK_PER_BYTE * limit};
    return besra_build_run(&b, stage, job);
}

static besra_status with_model_name(const besra_model *model, besra_status status,
                                    besra_error *error) {
    if (status != BESRA_OK) besra_error_prefix(error, "%s", model->name);
    return status;
}

/* The values that the hints name stay whole through the pass by being outputs for a while. */
static void simplify(besra_builder *b, void *context) {
    besra_hints *hints = &((instance_job *)context)->hints;
    besra_graph *graph = b->graph;
    int output_count = graph->output_count;
    besra_value *named[] = {hints->nms.boxes, hints->nms.scores, hints->ssd.offsets,
                            hints->ssd.scores};
    for (size_t i = 0; i < BESRA_COUNT(named); i++)
        if (named[i]) besra_build_output(b, (besra_port){.value = named[i]});
    for (int i = 0; i < hints->yolo_count; i++)
        besra_build_output(b, (besra_port){.value = hints->yolo[i].map});
    besra_pass_simplify(b);
    graph->output_count = output_count;
}

static void describe_ports(const besra_instance *instance, besra_hints *hints) {
    const besra_graph *graph = &instance->graph;
    const besra_tail *tail = instance->tail;
    hints->tail = tail;
    hints->outputs = tail ? tail->outputs : graph->outputs;
    hints->output_count = tail ? tail->output_count : graph->output_count;
    hints->boundary = graph->outputs;
    hints->boundary_count = tail ? graph->output_count : 0;
}

static besra_status import_graph(instance_job *job, besra_binding binding, besra_error *error) {
    const besra_model *model = job->model;
    besra_graph *graph = &job->instance->graph;
    BESRA_TRY(model->importer->build(model, binding, job->instance, &job->hints, error));
    if (model->channels) {
        job->hints.width = graph->inputs[0].value->shape.dims[BESRA_AXIS_W];
        job->hints.height = graph->inputs[0].value->shape.dims[BESRA_AXIS_H];
    }
    if (job->stated) besra_read_first_nodes(graph, job->stated);
    besra_status status = BESRA_OK;
    if (binding.output_count && !model->importer->chooses_outputs)
        status = besra_pass_choose_outputs(graph, binding.outputs, binding.output_count, error);
    if (status == BESRA_OK && job->hints.needs_simplifying)
        status = run_stage(job, simplify, error);
    describe_ports(job->instance, &job->hints);
    return with_model_name(model, status, error);
}

static bool settings_describe_head(const besra_model *model) {
    return model->settings.head || model->settings.priors.count;
}

static bool is_fatal(const besra_model *model, besra_status status) {
    return status == BESRA_ERR_MEMORY || status == BESRA_ERR_ARGUMENT ||
           settings_describe_head(model);
}

/* ---- Learning the head */

static void recognise(besra_builder *b, void *context) {
    instance_job *job = context;
    besra_recognise_head(b, &job->hints, &job->model->settings, &job->head);
    if (!job->head.from_tail) return;
    besra_own_thresholds own = job->hints.tail_thresholds;
    job->head.takes_thresholds = own.can_be_replaced;
    job->head.overlap.threshold = besra_clamp(own.iou, 0, 1);
    job->head.least_score = own.least_score;
    job->head.score.value = fmaxf(job->head.score.value, own.least_score);
}

/* The head's strings may lie in the graph that it was learnt from. */
static besra_status keep_head(besra_model *model, besra_head head, besra_error *error) {
    const char **strings[] = {&head.description, &head.nms_description, &head.warning,
                              &head.problem, &head.columns};
    for (size_t i = 0; i < BESRA_COUNT(strings); i++) {
        if (!*strings[i]) continue;
        *strings[i] = besra_region_format(&model->region, "%s", *strings[i]);
        if (!*strings[i]) return BESRA_OUT_OF_MEMORY(error);
    }
    head.levels = NULL;
    head.level_count = 0;
    model->head = head;
    return BESRA_OK;
}

static besra_status learn_from(besra_model *model, besra_instance *instance, besra_error *error) {
    instance_job job = {.model = model, .instance = instance, .stated = &model->stated};
    besra_error why;
    besra_status status = import_graph(&job, (besra_binding){.only_shapes = true}, &why);
    if (status != BESRA_OK) {
        /* It may yet run with shapes that the caller gives. */
        if (model->has_open_shapes && !is_fatal(model, status))
            return keep_head(model, (besra_head){.problem = why.message}, error);
        return BESRA_FAIL(error, status, "%s", why.message);
    }
    if (job.hints.layer_count) model->layer_count = job.hints.layer_count;
    status = run_stage(&job, recognise, &why);
    if (status == BESRA_OK) return keep_head(model, job.head, error);
    if (is_fatal(model, status))
        return BESRA_FAIL(error, status, "%s: %s", model->name, why.message);
    return keep_head(model, (besra_head){.problem = why.message}, error);
}

besra_status besra_learn_head(besra_model *model, besra_error *error) {
    besra_instance instance = {0};
    besra_status status = learn_from(model, &instance, error);
    besra_instance_release(&instance);
    return status;
}

/* ---- An instance */

static void lay_out(besra_builder *b, void *context) {
    instance_job *job = context;
    besra_lay_out_head(b, &job->hints, job->model, &job->instance->layout);
}

static besra_status lay_out_head(instance_job *job, besra_error *error) {
    besra_graph *graph = &job->instance->graph;
    besra_error why;
    besra_status status = run_stage(job, lay_out, &why);
    if (status == BESRA_OK) return BESRA_OK;
    if (is_fatal(job->model, status)) return BESRA_FAIL(error, status, "%s", why.message);
    graph->output_count -= graph->plane_count;
    graph->plane_count = 0;
    const char *problem = besra_region_format(&graph->region, "%s", why.message);
    job->instance->layout = (besra_head_layout){.problem = problem};
    return problem ? BESRA_OK : BESRA_OUT_OF_MEMORY(error);
}

static void keep_only_planes(besra_instance *instance) {
    besra_graph *graph = &instance->graph;
    memmove(graph->outputs, graph->outputs + graph->output_count - graph->plane_count,
            (size_t)graph->plane_count * sizeof *graph->outputs);
    graph->output_count = graph->plane_count;
    instance->tail = NULL;
    instance->cannot_run = "its outputs are tied to the batch that it was exported for";
    besra_pass_prune(graph);
}

static void lift_batch(besra_builder *b, void *context) {
    (void)context;
    besra_pass_lift_batch(b);
}

/* Where only the part after the head's planes is tied to the file's batch, detecting does without
 * that part. */
static besra_status rebatch(instance_job *job, besra_error *error) {
    besra_instance *instance = job->instance;
    int64_t batch = job->hints.batch;
    besra_graph *graph = &instance->graph;
    if (!batch || graph->input_count == 0 || graph->inputs[0].value->shape.rank == 0)
        return BESRA_OK;
    int64_t own = graph->inputs[0].value->shape.dims[0];
    if (own == batch) return BESRA_OK;
    besra_pass_prune(graph);
    if (graph->plane_count && (instance->tail || besra_pass_find_fixed_batch(graph)))
        keep_only_planes(instance);
    if (graph->plane_count && own == 1 && besra_pass_find_fixed_batch(graph))
        BESRA_TRY(run_stage(job, lift_batch, error));
    const besra_value *fixed = besra_pass_find_fixed_batch(graph);
    if (!fixed && !instance->tail) return besra_pass_rebatch(graph, batch, error);
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "was exported for a batch of %lld, which `%.200s` depends on, and cannot "
                      "take %lld; export it with a dynamic batch",
                      (long long)own, fixed ? fixed->name : instance->tail->outputs[0].name,
                      (long long)batch);
}

static void add_priors(besra_builder *b, void *context) {
    instance_job *job = context;
    besra_add_stated_priors(b, &job->hints, &job->instance->layout);
}

besra_status besra_instance_create(const besra_model *model, besra_binding binding,
                                   besra_instance *instance, besra_error *error) {
    instance_job job = {.model = model, .instance = instance};
    BESRA_TRY(import_graph(&job, binding, error));
    besra_status status = BESRA_OK;
    if (model->head.kind && !model->cascade && !binding.output_count)
        status = lay_out_head(&job, error);
    if (status == BESRA_OK) status = rebatch(&job, error);
    if (status == BESRA_OK && instance->layout.level_count)
        status = run_stage(&job, add_priors, error);
    return with_model_name(model, status, error);
}
