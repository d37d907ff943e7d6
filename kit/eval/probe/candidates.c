#include "eval/probe/candidates.h"

#include "base/portable.h"

enum { COLOURS = 3 };

/* Two scalings are one candidate if no pixel's values differ by more than this share of their
 * range: by rounding, for those that the model may well have; and for others, by too little for
 * pictures to tell. */
static const float ROUNDING = 0.02f;
static const float TOO_CLOSE_TO_TELL = 0.15f;

typedef struct {
    const besra_model_options *given;
    bool is_grey;
    kit_trial *trials;
    size_t count;
} candidates;

static bool are_alike(const besra_trial *a, const besra_trial *b, float tolerance) {
    for (int c = 0; c < COLOURS; c++) {
        float black = a->mean[c] / a->std[c] - b->mean[c] / b->std[c];
        float white = (255 - a->mean[c]) / a->std[c] - (255 - b->mean[c]) / b->std[c];
        float range = 255 / fminf(fabsf(a->std[c]), fabsf(b->std[c]));
        if (fmaxf(fabsf(black), fabsf(white)) > tolerance * range) return false;
    }
    return a->channel_order == b->channel_order;
}

static void add(candidates *list, besra_trial trial, float tolerance) {
    const besra_model_options *given = list->given;
    if (given->channel_order && given->channel_order != trial.channel_order) return;
    if (given->mean) memcpy(trial.mean, given->mean, sizeof trial.mean);
    if (given->std) memcpy(trial.std, given->std, sizeof trial.std);
    for (size_t i = 0; i < list->count; i++)
        if (are_alike(&list->trials[i].shown, &trial, tolerance)) return;
    if (list->count < KIT_MAX_TRIALS) list->trials[list->count++] = (kit_trial){.shown = trial};
}

/* Each colour keeps its own mean and deviation. A model of one channel has no order. */
static void add_both_orders(candidates *list, besra_channel_order order, const float *mean,
                            const float *std, float tolerance) {
    besra_trial same = {.channel_order = list->is_grey ? BESRA_CHANNELS_RGB : order};
    besra_trial swapped = {.channel_order = order == BESRA_CHANNELS_BGR ? BESRA_CHANNELS_RGB
                                                                        : BESRA_CHANNELS_BGR};
    for (int c = 0; c < COLOURS; c++) {
        same.mean[c] = swapped.mean[COLOURS - 1 - c] = mean[c];
        same.std[c] = swapped.std[COLOURS - 1 - c] = std[c];
    }
    add(list, same, tolerance);
    if (!list->is_grey) add(list, swapped, tolerance);
}

size_t kit_list_candidates(const besra_model *model, const besra_model_options *given,
                           kit_trial trials[KIT_MAX_TRIALS]) {
    besra_model_info own;
    besra_model_get_info(model, &own, sizeof own);
    candidates list = {.given = given, .is_grey = own.channels == 1, .trials = trials};
    add_both_orders(&list, own.channel_order, own.mean, own.std, ROUNDING);
    besra_preprocessing known;
    for (size_t i = 0; besra_known_preprocessing(model, i, &known, sizeof known); i++)
        if (known.is_usual)
            add_both_orders(&list, known.channel_order, known.mean, known.std, ROUNDING);
    for (size_t i = 0; besra_known_preprocessing(model, i, &known, sizeof known); i++)
        add_both_orders(&list, known.channel_order, known.mean, known.std, TOO_CLOSE_TO_TELL);
    return list.count;
}
