#include <stdio.h>

#include "heads/family.h"

const besra_preprocess besra_as_ultralytics = {
    BESRA_RESIZE_LETTERBOX, BESRA_CHANNELS_RGB, {0}, {255, 255, 255}, 114, .rounds_size = true};
const besra_preprocess besra_as_yolox = {
    BESRA_RESIZE_LETTERBOX_TOP_LEFT, BESRA_CHANNELS_BGR, {0}, {1, 1, 1}, 114};
const besra_preprocess besra_as_unit_stretch = {
    BESRA_RESIZE_STRETCH, BESRA_CHANNELS_RGB, {0}, {255, 255, 255}, 114};
const besra_preprocess besra_as_imagenet = {BESRA_RESIZE_LETTERBOX_TOP_LEFT,
                                            BESRA_CHANNELS_RGB,
                                            {123.675f, 116.28f, 103.53f},
                                            {58.395f, 57.12f, 57.375f},
                                            BESRA_PAD_WITH_MEAN};

besra_value *besra_output_of_rank(const besra_evidence *evidence, int index, int rank) {
    besra_value *value = index < evidence->output_count && !evidence->has_tail
                             ? evidence->outputs[index].value
                             : NULL;
    return value && value->type == BESRA_F32 && value->shape.rank == rank ? value : NULL;
}

int64_t besra_pyramid_of(const besra_evidence *evidence, int64_t cells, int *levels) {
    static const int64_t finest[] = {8, 4, 16};
    for (size_t i = 0; i < BESRA_COUNT(finest); i++) {
        int64_t total = besra_cells_at(evidence, finest[i]);
        for (*levels = 2; finest[i] << (*levels - 1) <= 128; ++*levels)
            if ((total += besra_cells_at(evidence, finest[i] << (*levels - 1))) == cells)
                return finest[i];
    }
    return 0;
}

besra_value *besra_without_class(besra_builder *b, besra_value *scores, int64_t class_id) {
    int64_t count = scores->shape.dims[2];
    if (class_id < 0) return scores;
    if (count < 2) BESRA_BUILD_FAIL(b, BESRA_ERR_MALFORMED, "its only class is the background");
    besra_value *sides[] = {besra_build_slice(b, scores, 2, 0, class_id),
                            besra_build_slice(b, scores, 2, class_id + 1, count - class_id - 1)};
    return besra_build_concat(b, sides, 2, 2);
}

void besra_in_fractions(besra_head *head) { head->unit[0] = head->unit[1] = 1; }

static const besra_family *family_at(size_t index) {
    static const besra_family *const lists[] = {besra_grid_families, besra_prior_families,
                                                besra_tail_families, besra_query_families};
    for (size_t i = 0; i < BESRA_COUNT(lists); i++)
        for (const besra_family *family = lists[i]; family->name; family++)
            if (index-- == 0) return family;
    return NULL;
}

bool besra_is_query_head(const char *kind) {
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

static phrase describe_outputs(const besra_evidence *evidence) {
    phrase shapes = {""};
    for (int i = 0; i < evidence->output_count; i++)
        append(&shapes, ", ", besra_shape_format(&evidence->outputs[i].value->shape).text);
    return shapes;
}

static void read_family(const besra_reading *r, const besra_family *family) {
    *r->preprocess = *family->preprocess;
    *r->head = (besra_head){.kind = family->name,
                            .description = family->description,
                            .nms_description = "IoU",
                            .score = {family->score_threshold},
                            .overlap = {.threshold = family->iou_threshold},
                            .best_class = family->best_class,
                            .unit = {(float)r->evidence->width, (float)r->evidence->height}};
    family->read(r);
    for (int c = 0; c < 3 && r->evidence->takes_bytes; c++)
        r->preprocess->mean[c] = 0, r->preprocess->std[c] = 1, r->preprocess->is_guessed = false;
}

void besra_recognise_head(besra_builder *b, const besra_evidence *evidence,
                          const besra_settings *settings, besra_head *head,
                          besra_preprocess *preprocess) {
    const besra_reading r = {b, evidence, settings, head, preprocess};
    const besra_family *family, *chosen = NULL;
    phrase all = {""}, names[BESRA_FITS + 1] = {{""}};
    int fitting = 0;
    bool has_queries = besra_has_queries(&r);
    for (size_t i = 0; (family = family_at(i)); i++) {
        besra_fit fit = has_queries && !settings->head && !besra_is_query_head(family->name)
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
                             describe_outputs(evidence).text, family->name,
                             (long long)evidence->width, (long long)evidence->height);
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
                                  "its outputs (%s) may be a %s head; say which with --head",
                                  describe_outputs(evidence).text, candidates->text)
            : besra_region_format(&b->graph->region,
                                  "its outputs (%s) are no detection head that Besra knows",
                                  describe_outputs(evidence).text);
    if (!problem) besra_build_stop(b, BESRA_OUT_OF_MEMORY(b->error));
    *head = (besra_head){.problem = problem};
}
