#include "heads/recognise.h"

#include "heads/describe.h"
#include "heads/family.h"
#include "heads/maps.h"
#include "heads/stated.h"
#include "model/task.h"

/* Each is defined in a file in families/. */
/* clang-format off */
#define EACH_FAMILY(X)                                                                             \
    X(yolov5) X(yolov8) X(yolov3) X(yolox) X(yolo_end2end) X(yolov7_nms) X(pytorch_yolov4)         \
    X(yolo_nas) X(ppyoloe) X(picodet_nms) X(mmdeploy) X(torchvision) X(rtmdet) X(rtmdet_mmyolo)    \
    X(nanodet) X(nanodet_plus) X(picodet) X(fastestdet) X(yolo_fastest_v2) X(centernet)            \
    X(centernet_3d) X(centertrack) X(yolov5_face) X(yunet) X(scrfd) X(retinaface) X(blazeface)     \
    X(ssd) X(ssd_xy) X(ssd_yx) X(retinanet) X(faster_rcnn)                                         \
    X(detr) X(conditional_detr) X(rt_detr) X(rf_detr)                                              \
    X(yolo_layer) X(nms_plugin) X(generic)
/* clang-format on */

#define DECLARE(name) extern const besra_family besra_family_##name;
#define POINT_TO(name) &besra_family_##name,
EACH_FAMILY(DECLARE)
static const besra_family *const families[] = {EACH_FAMILY(POINT_TO)};

static void check_inputs(besra_builder *b, const besra_hints *hints, const besra_head *head) {
    besra_graph *graph = b->graph;
    if (head->takes_previous_frame) return;
    bool from_tail = head->from_tail;
    bool needs_more = from_tail && graph->input_count > 1 && !hints->takes_scale_factor;
    for (int i = graph->output_count - graph->plane_count; i < graph->output_count; i++)
        needs_more |=
            graph->input_count > 1 && besra_needs_other_inputs(graph, graph->outputs[i].value);
    BESRA_SUPPORT(b, !needs_more, "it has an input besides the picture, `%s`",
                  graph->inputs[1].name);
    int64_t batch = besra_batch_of(graph);
    BESRA_SUPPORT(b, !from_tail || batch == 1,
                  "its own NMS is for a batch of %lld; export it for a batch of 1",
                  (long long)batch);
}

static void refuse_unused(besra_builder *b, const besra_settings *settings, const besra_head *head,
                          unsigned used) {
    const char *unused = NULL;
    if (settings->variances.count && !(used & BESRA_USES_VARIANCES)) unused = "variances";
    if (settings->priors.count && !(used & BESRA_USES_PRIORS)) unused = "priors_path";
    if (settings->anchors.count && !(used & BESRA_USES_ANCHORS)) unused = "anchors";
    if (settings->camera.count && !(used & BESRA_USES_CAMERA)) unused = "camera";
    if (unused)
        BESRA_BUILD_FAIL(b, BESRA_ERR_ARGUMENT, "its %s head has all that it needs; leave out `%s`",
                         head->kind, unused);
}

static void read_family(const besra_reading *r, const besra_family *family) {
    *r->head = (besra_head){.kind = family->name,
                            .description = family->description,
                            .nms_description = "IoU",
                            .preprocessings = family->preprocessings,
                            .score = {family->score_threshold},
                            .overlap = {.threshold = family->iou_threshold},
                            .best_class = family->best_class,
                            .unit = {(float)r->hints->width, (float)r->hints->height}};
    family->read(r);
    check_inputs(r->b, r->hints, r->head);
    refuse_unused(r->b, r->settings, r->head, *r->used_settings);
    if (r->head->columns || r->evidence->all_tables.count == 0) return;
    besra_phrase columns = {0};
    besra_describe_columns(r->hints, r->evidence->all_tables, "\n", &columns);
    r->head->columns = besra_phrase_keep(r->b, &columns);
}

static besra_fit best_fit(const besra_fit *fits) {
    besra_fit best = BESRA_MISFIT;
    for (size_t i = 0; i < BESRA_COUNT(families); i++) best = BESRA_MAX(best, fits[i]);
    return best;
}

/* What is missing comes first, since a message is cut where it is too long. */
static const char *explain_refusal(const besra_reading *r, const besra_fit *fits) {
    besra_phrase text = {0};
    besra_fit best = best_fit(fits);
    for (size_t i = 0; i < BESRA_COUNT(families) && best != BESRA_MISFIT; i++) {
        const char *condition = families[i]->condition;
        if (fits[i] != best || (best == BESRA_ALLOWED && !condition)) continue;
        besra_phrase_add(&text, ", or ", "%s`head=%s`%s%s",
                         text.length ? "" : "the graph does not show which head it has; give ",
                         families[i]->name, condition ? " " : "", condition ? condition : "");
    }
    const char *tasks = r->evidence->problem ? NULL : besra_advise_map_tasks(r->b, r->hints);
    if (tasks)
        besra_phrase_add(&text, ", or ", "%s%s",
                         text.length ? "" : "the file does not say what its output means; give ",
                         tasks);
    if (!text.length)
        besra_phrase_add(
            &text, "", "%s",
            r->evidence->problem
                ? r->evidence->problem
                : "its outputs hold no decoded boxes, and are no detection head that Besra knows");
    besra_phrase columns = {0};
    besra_describe_columns(r->hints, r->evidence->all_tables, "; ", &columns);
    besra_phrase_add(&text, ". ", "Its outputs are %.400s", columns.text);
    return besra_phrase_keep(r->b, &text);
}

static void read_named_family(const besra_reading *r, const besra_fit *fits) {
    const char *name = r->settings->head;
    besra_phrase all = {0};
    besra_phrase shown = {0};
    bool is_known = false;
    for (size_t i = 0; i < BESRA_COUNT(families); i++) {
        bool is_named = strcmp(families[i]->name, name) == 0;
        if (is_named && fits[i] != BESRA_MISFIT) {
            read_family(r, families[i]);
            return;
        }
        is_known |= is_named;
        besra_phrase_add(&all, ", ", "%s", families[i]->name);
        if (fits[i] == BESRA_SHOWN) besra_phrase_add(&shown, " or ", "%s", families[i]->name);
    }
    if (!is_known)
        BESRA_BUILD_FAIL(r->b, BESRA_ERR_ARGUMENT, "the head is `%.60s`; expected one of %s", name,
                         all.text);
    BESRA_SUPPORT(r->b, !shown.length,
                  "its outputs are not those of a %s head, but of a %s head; leave out `head`",
                  name, shown.text);
    BESRA_BUILD_FAIL(r->b, BESRA_ERR_UNSUPPORTED, "its outputs are not those of a %s head: %s",
                     name, explain_refusal(r, fits));
}

static void choose_family(const besra_reading *r) {
    besra_fit fits[BESRA_COUNT(families)];
    const besra_family *shown = NULL;
    int shown_count = 0;
    for (size_t i = 0; i < BESRA_COUNT(families); i++) {
        fits[i] = families[i]->fit(r);
        /* The last is for what no other claims. */
        if (families[i] == &besra_family_generic && shown_count)
            fits[i] = BESRA_MIN(fits[i], BESRA_ALLOWED);
        if (fits[i] != BESRA_SHOWN) continue;
        shown = families[i];
        shown_count++;
    }
    if (r->settings->head)
        read_named_family(r, fits);
    else if (shown_count == 1)
        read_family(r, shown);
    else
        *r->head = (besra_head){.problem = explain_refusal(r, fits)};
}

static besra_task stated_task(const besra_hints *hints) {
    return hints->named_task ? hints->named_task : besra_task_named(hints->task);
}

/* Asking to detect leaves out what comes with the boxes. */
static void check_task(besra_builder *b, besra_task asked, besra_task own, const char *verb) {
    if (!asked || !own || asked == own || (asked == BESRA_TASK_DETECT && !besra_task_is_map(own)))
        return;
    BESRA_BUILD_FAIL(b, BESRA_ERR_ARGUMENT,
                     "the task is `%s`, and the file %s that it is `%s`; leave out `task`",
                     besra_name_of_task(asked), verb, besra_name_of_task(own));
}

/* Outputs that do not suit the task are read for what they show, so that the error can say it. */
static bool read_map(besra_builder *b, const besra_hints *hints, const besra_settings *settings,
                     besra_head *head) {
    besra_task task = settings->task ? settings->task : stated_task(hints);
    if (settings->head) return false;
    if (besra_read_map_head(b, hints, settings, task, head)) return true;
    return settings->task && besra_read_map_head(b, hints, settings, BESRA_TASK_NONE, head);
}

static void read_boxes(besra_builder *b, const besra_hints *hints, const besra_settings *settings,
                       besra_head *head) {
    besra_settings named = *settings;
    if (!named.head) named.head = hints->named_head;
    besra_evidence evidence = besra_gather_evidence(b, hints, settings->priors.count / 4);
    unsigned used_settings = 0;
    choose_family(&(besra_reading){.b = b,
                                   .hints = hints,
                                   .settings = &named,
                                   .evidence = &evidence,
                                   .task = stated_task(hints) ? stated_task(hints) : settings->task,
                                   .head = head,
                                   .used_settings = &used_settings});
}

void besra_recognise_head(besra_builder *b, const besra_hints *hints,
                          const besra_settings *settings, besra_head *head) {
    BESRA_SUPPORT(b, !hints->problem, "%s", hints->problem);
    check_task(b, settings->task, stated_task(hints), "says");
    if (besra_read_stated_head(b, hints, settings, head)) {
        /* TensorFlow's importer takes the priors and variances that its file lacks. */
        refuse_unused(b, settings, head, BESRA_USES_PRIORS | BESRA_USES_VARIANCES);
    } else if (read_map(b, hints, settings, head)) {
        check_inputs(b, hints, head);
        refuse_unused(b, settings, head, 0);
    } else {
        read_boxes(b, hints, settings, head);
    }
    check_task(b, settings->task, besra_head_task(head), "shows");
    if (!head->kind && besra_task_is_map(settings->task))
        BESRA_BUILD_FAIL(b, BESRA_ERR_ARGUMENT, "its outputs do not suit the task `%s`: %s",
                         besra_name_of_task(settings->task), head->problem);
}

void besra_lay_out_head(besra_builder *b, const besra_hints *hints, const besra_model *model,
                        besra_head_layout *layout) {
    if (hints->problem) {
        layout->problem = hints->problem;
        return;
    }
    besra_settings settings = model->settings;
    if (model->head.map_task)
        settings.task = model->head.map_task;
    else
        settings.head = model->head.kind;
    besra_head head = {0};
    besra_recognise_head(b, hints, &settings, &head);
    BESRA_SUPPORT(b,
                  head.from_tail == model->head.from_tail &&
                      head.fields->is_decoded == model->head.fields->is_decoded,
                  "its head has another form at this size than at its own");
    *layout = (besra_head_layout){.levels = head.levels,
                                  .level_count = head.level_count,
                                  .map = head.map,
                                  .unit = {head.unit[0], head.unit[1]}};
}
