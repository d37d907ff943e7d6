#include "heads/recognise.h"

#include <stdio.h>

#include "heads/family.h"
#include "heads/stated.h"

static const besra_family *family_at(size_t index) {
    static const besra_family *const lists[] = {besra_grid_families, besra_prior_families,
                                                besra_tail_families, besra_query_families};
    for (size_t i = 0; i < BESRA_COUNT(lists); i++)
        for (const besra_family *family = lists[i]; family->name; family++)
            if (index-- == 0) return family;
    return NULL;
}

static bool is_query_head(const char *kind) {
    const besra_family *family = besra_query_families;
    while (family->name && !(kind && strcmp(family->name, kind) == 0)) family++;
    return family->name != NULL;
}

typedef struct {
    char text[400];
    size_t length;
} phrase;

static void append(phrase *to, const char *separator, const char *word) {
    if (to->length < sizeof to->text)
        to->length += (size_t)snprintf(to->text + to->length, sizeof to->text - to->length, "%s%s",
                                       to->length ? separator : "", word);
}

static phrase describe_outputs(const besra_hints *hints) {
    phrase shapes = {""};
    for (int i = 0; i < hints->output_count; i++)
        append(&shapes, ", ", besra_shape_format(&hints->outputs[i].value->shape).text);
    return shapes;
}

static void check_inputs(const besra_reading *r) {
    besra_graph *graph = r->b->graph;
    bool from_tail = r->head->from_tail;
    bool needs_more = from_tail && graph->input_count > 1 && !r->hints->takes_scale_factor;
    for (int i = graph->output_count - graph->plane_count; i < graph->output_count; i++)
        needs_more |= besra_needs_other_inputs(graph, graph->outputs[i].value);
    BESRA_SUPPORT(r->b, !needs_more, "it has an input besides the picture, `%s`",
                  graph->inputs[1].name);
    int64_t batch = graph->inputs[0].value->shape.dims[0];
    BESRA_SUPPORT(r->b, !from_tail || batch == 1,
                  "its own NMS is for a batch of %lld; export it for a batch of 1",
                  (long long)batch);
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
    check_inputs(r);
}

static void choose_family(besra_builder *b, const besra_hints *hints,
                          const besra_settings *settings, besra_head *head) {
    const besra_reading r = {b, hints, settings, head};
    const besra_family *family, *chosen = NULL;
    phrase all = {""}, names[BESRA_FITS + 1] = {{""}};
    int fitting = 0;
    bool has_queries = besra_has_queries(&r);
    for (size_t i = 0; (family = family_at(i)); i++) {
        besra_fit fit = has_queries && !settings->head && !is_query_head(family->name)
                            ? BESRA_MISFIT
                            : family->fit(&r);
        append(&all, ", ", family->name);
        append(&names[fit], " or ", family->name);
        if (settings->head ? strcmp(settings->head, family->name) != 0 : fit != BESRA_FITS)
            continue;
        if (fit == BESRA_MISFIT)
            BESRA_BUILD_FAIL(b, BESRA_ERR_UNSUPPORTED,
                             "its outputs (%s) are not those of a %s head for an input of "
                             "%lldx%lld; docs/onnx.md has each kind's",
                             describe_outputs(hints).text, family->name, (long long)hints->width,
                             (long long)hints->height);
        chosen = family, fitting++;
    }
    if (fitting == 1) {
        read_family(&r, chosen);
        return;
    }
    if (settings->head)
        BESRA_BUILD_FAIL(b, BESRA_ERR_ARGUMENT, "the head is `%.60s`; expected one of %s",
                         settings->head, all.text);
    const phrase *candidates = &names[fitting ? BESRA_FITS : BESRA_READABLE];
    const char *problem =
        candidates->length
            ? besra_region_format(&b->graph->region,
                                  "its outputs (%s) may be a %s head; say which with `head`",
                                  describe_outputs(hints).text, candidates->text)
            : besra_region_format(&b->graph->region,
                                  "its outputs (%s) are no detection head that Besra knows",
                                  describe_outputs(hints).text);
    if (!problem) besra_build_stop(b, BESRA_OUT_OF_MEMORY(b->error));
    *head = (besra_head){.problem = problem};
}

void besra_recognise_head(besra_builder *b, const besra_hints *hints,
                          const besra_settings *settings, besra_head *head) {
    BESRA_SUPPORT(b, !hints->problem, "%s", hints->problem);
    if (besra_read_stated_head(b, hints, settings, head)) return;
    besra_settings named = *settings;
    if (!named.head) named.head = hints->named_head;
    choose_family(b, hints, &named, head);
}

void besra_lay_out_head(besra_builder *b, const besra_hints *hints, const besra_model *model,
                        besra_head_layout *layout) {
    if (hints->problem) {
        layout->problem = hints->problem;
        return;
    }
    besra_settings settings = model->settings;
    settings.head = model->head.kind;
    besra_head head = {0};
    besra_recognise_head(b, hints, &settings, &head);
    BESRA_SUPPORT(b, head.from_tail == model->head.from_tail,
                  "its head has another form at this size than at its own");
    *layout = (besra_head_layout){.levels = head.levels,
                                  .level_count = head.level_count,
                                  .unit = {head.unit[0], head.unit[1]}};
}
