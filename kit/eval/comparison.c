/* How far two engines' results differ. */
#include <besra/post.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/observer.h"
#include "base/portable.h"
#include "base/region.h"
#include "base/sized.h"
#include "eval/layers.h"
#include "media/results/record.h"

#define NEAR_THRESHOLD 0.03
#define FP32_TOLERANCE 1e-4
#define FP16_TOLERANCE 1e-2
#define BF16_TOLERANCE 5e-2
#define INT8_TOLERANCE 0.2

struct besra_comparison {
    besra_comparison_options options;
    besra_results *reference_results;
    besra_comparison_info info;
    double score_difference_sum;
    /* The picture on which the two differ most. */
    besra_picture worst;
    char *worst_name;
    double worst_badness;
};

static const besra_comparison_options default_options = {.score_threshold = -1, .tolerance = -1};

void besra_comparison_options_init(besra_comparison_options *options, size_t size) {
    besra_sized_init(options, size, &default_options, sizeof default_options);
}

static double usual_tolerance(const besra_comparison_options *options) {
    besra_engine_info tested, reference;
    besra_engine_get_info(options->tested, &tested, sizeof tested);
    besra_engine_get_info(options->reference, &reference, sizeof reference);
    if (tested.precision == BESRA_PRECISION_INT8) return INT8_TOLERANCE;
    if (tested.precision == BESRA_PRECISION_BF16) return BF16_TOLERANCE;
    if (tested.precision == BESRA_PRECISION_FP16 || reference.precision == BESRA_PRECISION_FP16)
        return FP16_TOLERANCE;
    return FP32_TOLERANCE;
}

besra_status besra_comparison_open(const besra_comparison_options *given, besra_comparison **out,
                                   besra_error *error) {
    BESRA_REQUIRE_POINTER(error, out);
    *out = NULL;
    BESRA_REQUIRE_POINTER(error, given);
    besra_comparison_options options = default_options;
    BESRA_TRY(besra_sized_read(&options, sizeof options, given, "options", error));
    BESRA_REQUIRE(error,
                  options.tested && options.tested_model && options.reference &&
                      options.reference_model,
                  "a comparison needs both sides' models and engines");
    besra_model_info model, reference;
    besra_model_get_info(options.tested_model, &model, sizeof model);
    besra_model_get_info(options.reference_model, &reference, sizeof reference);
    BESRA_REQUIRE(error,
                  model.task == reference.task ||
                      (media_task_detects(model.task) && media_task_detects(reference.task)),
                  "the model's task is %s, and the reference's is %s; expected the same",
                  besra_task_name(model.task), besra_task_name(reference.task));
    if (options.score_threshold < 0) options.score_threshold = model.score_threshold;
    besra_comparison *c = calloc(1, sizeof *c);
    if (!c) return BESRA_OUT_OF_MEMORY(error);
    c->options = options;
    c->info.min_iou = 1;
    c->info.tolerance = options.tolerance < 0 ? usual_tolerance(&options) : options.tolerance;
    besra_status status = besra_results_create(&c->reference_results, error);
    if (status == BESRA_OK)
        *out = c;
    else
        free(c);
    return status;
}

void besra_comparison_close(besra_comparison *c) {
    if (!c) return;
    besra_results_destroy(c->reference_results);
    besra_picture_free(&c->worst);
    free(c->worst_name);
    free(c);
}

static double corner_distance(const besra_detection *a, const besra_detection *b) {
    return fmaxf(fmaxf(fabsf(a->x1 - b->x1), fabsf(a->y1 - b->y1)),
                 fmaxf(fabsf(a->x2 - b->x2), fabsf(a->y2 - b->y2)));
}

static bool is_near_threshold(const besra_comparison *c, const besra_detection *detection) {
    return detection->score < c->options.score_threshold + NEAR_THRESHOLD;
}

/* *badness ranks pictures: the boxes that only one side clearly has, and then the scores. */
static besra_status compare_boxes(besra_comparison *c, const besra_results *results,
                                  besra_region *scratch, double *badness, besra_error *error) {
    size_t tested_count, reference_count;
    const besra_detection *tested = besra_results_detections(results, 0, &tested_count);
    const besra_detection *reference =
        besra_results_detections(c->reference_results, 0, &reference_count);
    int32_t *partners = BESRA_NEW(scratch, int32_t, tested_count);
    float *ious = BESRA_NEW(scratch, float, tested_count);
    if (!partners || !ious) return BESRA_OUT_OF_MEMORY(error);
    besra_detections_pair(reference, reference_count, tested, tested_count, partners, ious);

    besra_comparison_info *info = &c->info;
    size_t paired = 0, near_threshold = 0;
    double max_score_difference = 0;
    for (size_t i = 0; i < reference_count; i++)
        near_threshold += is_near_threshold(c, &reference[i]);
    for (size_t i = 0; i < tested_count; i++) {
        if (partners[i] < 0) {
            near_threshold += is_near_threshold(c, &tested[i]);
            continue;
        }
        const besra_detection *partner = &reference[partners[i]];
        double score_difference = fabsf(tested[i].score - partner->score);
        paired++;
        near_threshold -= is_near_threshold(c, partner);
        c->score_difference_sum += score_difference;
        max_score_difference = fmax(max_score_difference, score_difference);
        info->max_corner_difference =
            fmax(info->max_corner_difference, corner_distance(&tested[i], partner));
        info->min_iou = fmin(info->min_iou, ious[i]);
    }
    info->images++;
    info->paired += paired;
    info->only_tested += tested_count - paired;
    info->only_reference += reference_count - paired;
    info->near_threshold += near_threshold;
    info->max_score_difference = fmax(info->max_score_difference, max_score_difference);
    size_t unpaired = tested_count + reference_count - 2 * paired;
    *badness = (double)(unpaired - near_threshold) + max_score_difference;
    return BESRA_OK;
}

/* Adds to *badness how much of this picture's results the two do not share. */
static besra_status compare_fields(besra_comparison *c, const besra_results *results,
                                   double *badness, besra_error *error) {
    besra_agreement *all = &c->info.agreement, before = *all;
    BESRA_TRY(besra_agreement_add(all, c->reference_results, 0, results, 0, 0, error));
    if (all->total > before.total)
        *badness += 1 - (all->shared - before.shared) / (all->total - before.total);
    return BESRA_OK;
}

static besra_status keep_if_worst(besra_comparison *c, const besra_item *item,
                                  const besra_picture *picture, double badness,
                                  besra_error *error) {
    if (c->worst.pixels && badness <= c->worst_badness) return BESRA_OK;
    char *name;
    int length = item->is_video
                     ? asprintf(&name, "%s, frame %zu", item->source, (size_t)item->frame)
                     : asprintf(&name, "%s", item->source);
    if (length < 0) return BESRA_OUT_OF_MEMORY(error);
    free(c->worst_name);
    c->worst_name = name;
    c->worst_badness = badness;
    besra_detection whole = {.x2 = (float)picture->width, .y2 = (float)picture->height};
    return besra_picture_crop(picture, &whole, &c->worst, error);
}

static bool run_reference(besra_comparison *c, const besra_item *item,
                          const besra_picture *picture) {
    besra_frame frame;
    besra_picture_get_frame(picture, &frame, sizeof frame);
    besra_error why;
    if (besra_engine_detect(c->options.reference, &frame, 1, c->reference_results, &why) ==
        BESRA_OK)
        return true;
    kit_notice(c->options.observer, "%s: the reference failed: %s", item->source, why.message);
    return false;
}

besra_status besra_comparison_add(besra_comparison *c, const besra_item *item, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, c);
    BESRA_REQUIRE_POINTER(error, item);
    BESRA_REQUIRE(error, item->pixels || !item->results,
                  "the item has no pixels; open the pipeline with needs_pixels");
    if (!item->pixels) return BESRA_OK;
    besra_picture picture = {.pixels = item->pixels, .width = item->width, .height = item->height};
    /* A picture that one side fails on, as by overflow, is the most telling of all. */
    if (!item->results || !run_reference(c, item, &picture)) {
        c->info.failed++;
        return keep_if_worst(c, item, &picture, INFINITY, error);
    }
    besra_region scratch = {0};
    double badness = 0;
    besra_status status = compare_boxes(c, item->results, &scratch, &badness, error);
    besra_region_free(&scratch);
    BESRA_TRY(status);
    BESRA_TRY(compare_fields(c, item->results, &badness, error));
    return keep_if_worst(c, item, &picture, badness, error);
}

besra_status besra_comparison_finish(besra_comparison *c, besra_comparison_info *info, size_t size,
                                     besra_error *error) {
    BESRA_REQUIRE_POINTER(error, c);
    if (!c->worst.pixels) return BESRA_FAIL(error, BESRA_ERR_IO, "no picture could be compared");
    besra_comparison_info findings = c->info;
    findings.worst_image = c->worst_name;
    if (findings.paired)
        findings.mean_score_difference = c->score_difference_sum / (double)findings.paired;
    BESRA_TRY(kit_compare_layers(&c->options, &c->worst, &findings, error));
    besra_sized_write(info, size, &findings, sizeof findings);
    return BESRA_OK;
}
