#include "int8/layer_search.h"

#include <stdlib.h>

#define LEAST_SHARE 0.1

typedef struct {
    bool *is_int8; /* In the calibration. */
    uint64_t flops;
    double harm; /* For each multiply. */
} ranked_layer;

/* The layers that suit the scheme. */
typedef struct {
    const besra_layer_search *search;
    ranked_layer *layers;
    int count;
} ranking;

static void show_progress(const ranking *r, const char *stage, int done, int total) {
    besra_calibrate_show_progress(r->search->options, stage, (size_t)done, (size_t)total);
}

static besra_status measure(const ranking *r, double *share) {
    return r->search->measure_held_out(r->search->context, share);
}

static int most_harmful_first(const void *left, const void *right) {
    const ranked_layer *a = left;
    const ranked_layer *b = right;
    if (a->harm == b->harm) return a->is_int8 < b->is_int8 ? -1 : 1;
    return a->harm < b->harm ? 1 : -1;
}

/* Errors of separate layers add up as their squares do. */
static besra_status rank_layers(const ranking *r) {
    for (int i = 0; i < r->count; i++) {
        show_progress(r, "trying each layer alone", i, r->count);
        for (int j = 0; j < r->count; j++) *r->layers[j].is_int8 = i == j;
        double share;
        BESRA_TRY(r->search->measure_probes(r->search->context, &share));
        double loss = 1 - share;
        r->layers[i].harm = loss * loss / (double)r->layers[i].flops;
    }
    qsort(r->layers, (size_t)r->count, sizeof *r->layers, most_harmful_first);
    return BESRA_OK;
}

static void count_int8_layers(const ranking *r) {
    besra_calibration_info *info = r->search->info;
    uint64_t flops = 0;
    info->layer_count = (uint32_t)r->count;
    info->int8_layer_count = 0;
    for (int i = 0; i < r->count; i++) {
        if (!*r->layers[i].is_int8) continue;
        info->int8_layer_count++;
        flops += r->layers[i].flops;
    }
    info->int8_share = (double)flops / (double)r->search->survey->flops;
}

static void keep_out(const ranking *r, int kept) {
    for (int i = 0; i < r->count; i++) *r->layers[i].is_int8 = i >= kept;
    count_int8_layers(r);
}

/* Returns how many: all that leave INT8 a share of the multiplies that is worth having. */
static int keep_out_most(const ranking *r) {
    int kept = r->count;
    do keep_out(r, --kept);
    while (kept > 0 && r->search->info->int8_share < LEAST_SHARE);
    return kept;
}

/* Lowers *enough to the fewest of the most harmful layers that must be kept out. */
static besra_status bisect(const ranking *r, int *enough) {
    int too_few = 0;
    while (*enough - too_few > 1) {
        show_progress(r, "choosing the layers", r->count - (*enough - too_few), r->count);
        int middle = (too_few + *enough) / 2;
        double share;
        keep_out(r, middle);
        BESRA_TRY(measure(r, &share));
        if (share >= r->search->options->least_agreement) {
            r->search->info->agreement = share;
            *enough = middle;
        } else {
            too_few = middle;
        }
    }
    keep_out(r, *enough);
    return BESRA_OK;
}

/* The ranking is from few pictures, so a harmless layer may stand before a harmful one. The last
 * that was kept out is known to be needed. */
static besra_status take_back(const ranking *r, int kept) {
    for (int i = kept - 2; i >= 0; i--) {
        bool *is_int8 = r->layers[i].is_int8;
        double share;
        show_progress(r, "trying the layers kept out", kept - 2 - i, kept - 1);
        *is_int8 = true;
        BESRA_TRY(measure(r, &share));
        *is_int8 = share >= r->search->options->least_agreement;
        if (*is_int8) r->search->info->agreement = share;
    }
    count_int8_layers(r);
    return BESRA_OK;
}

static besra_status list_layers(ranking *r, besra_error *error) {
    const besra_layer_search *search = r->search;
    const besra_survey *survey = search->survey;
    besra_calibration *calibration = search->calibration;
    r->layers = BESRA_NEW(&calibration->region, ranked_layer, (size_t)survey->layer_count);
    if (!r->layers) return BESRA_OUT_OF_MEMORY(error);
    for (int i = 0; i < survey->layer_count; i++) {
        if (!survey->layers[i].suits[search->scheme]) continue;
        r->layers[r->count++] =
            (ranked_layer){.is_int8 = &calibration->layers[i].is_int8[search->scheme],
                           .flops = survey->layers[i].flops};
    }
    return BESRA_OK;
}

besra_status besra_choose_int8_layers(const besra_layer_search *search, besra_error *error) {
    besra_calibration_info *info = search->info;
    double wanted = search->options->least_agreement;
    ranking r = {.search = search};
    BESRA_TRY(list_layers(&r, error));
    if (!r.count) return BESRA_OK;
    keep_out(&r, 0);
    BESRA_TRY(measure(&r, &info->agreement));
    double with_all = info->agreement;
    if (with_all >= wanted) return BESRA_OK;

    BESRA_TRY(rank_layers(&r));
    int kept = keep_out_most(&r);
    BESRA_TRY(measure(&r, &info->agreement));
    if (info->agreement >= wanted) {
        BESRA_TRY(bisect(&r, &kept));
        return take_back(&r, kept);
    }
    for (int i = 0; i < r.count; i++) *r.layers[i].is_int8 = false;
    return BESRA_FAIL(
        error, BESRA_ERR_NUMERIC,
        "agrees with FP32 by only %.3f with every layer in INT8, and by %.3f with "
        "%.0f%% of the multiplies; expected %g. Use fp16, pictures like those that it "
        "will see, or a lower `least_agreement`",
        with_all, info->agreement, 100 * info->int8_share, wanted);
}
