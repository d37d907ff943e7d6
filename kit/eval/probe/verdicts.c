/* Weighs the evidence. Saying "cannot tell" costs a user a look at some contact sheets, and a wrong
 * choice costs wrong boxes for ever, so every rule here errs towards the first. */
#include "eval/probe/verdicts.h"

#include <stdlib.h>

#include "base/portable.h"

/* With a wide margin around the 0.1 to 2.1 that trained networks were seen to have. */
static const double LEAST_SPREAD = 0.03;
static const double GREATEST_SPREAD = 5;
/* Real objects are mostly found again in the second view. */
static const double LEAST_AGREEMENT = 0.45;
static const double NOISE_AGREEMENT = 0.15;
/* A picture counts as evidence if a trial confirms this much in it, as one box at 0.5 does. */
static const double LEAST_EVIDENCE = 0.2;
enum { LEAST_PICTURES = 8 };
/* To rule another out, a trial must confirm this many times as much in all, and its lead over the
 * pictures must be this many standard errors (a paired t-test). */
static const double LEAST_RATIO = 1.1;
static const double LEAST_T = 3;

static bool has_odd_spread(const kit_trial *trial) {
    return trial->shown.spread < LEAST_SPREAD || trial->shown.spread > GREATEST_SPREAD;
}

static bool is_steady(const kit_trial *trial) { return trial->shown.agreement >= LEAST_AGREEMENT; }

/* An odd spread could be the model's nature, if no trial has a usual one or if it finds objects. */
static bool is_broken(const kit_trial *trial, bool any_has_usual_spread, size_t picture_count) {
    bool is_noise =
        trial->shown.agreement < NOISE_AGREEMENT && trial->found > (double)picture_count;
    return trial->has_failed || is_noise ||
           (any_has_usual_spread && has_odd_spread(trial) && !is_steady(trial));
}

static size_t count_evidence(const kit_trial *trial, size_t picture_count) {
    size_t count = 0;
    for (size_t i = 0; i < picture_count; i++) count += trial->confirmed[i] >= LEAST_EVIDENCE;
    return count;
}

/* The lead in a picture is relative, so that one crowd does not outvote the other pictures. */
static bool rules_out(const kit_trial *leader, const kit_trial *other, size_t picture_count) {
    double count = 0;
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < picture_count; i++) {
        double a = leader->confirmed[i];
        double b = other->confirmed[i];
        if (fmax(a, b) < LEAST_EVIDENCE) continue;
        double lead = (a - b) / (a + b);
        count++;
        sum += lead;
        squares += lead * lead;
    }
    double mean = sum / count;
    double standard_error = sqrt(fmax(squares / count - mean * mean, 0) / (count - 1));
    return leader->shown.confirmed >= LEAST_RATIO * other->shown.confirmed &&
           mean > LEAST_T * standard_error;
}

static kit_trial *find_leader(kit_trial *trials, size_t count) {
    kit_trial *leader = NULL;
    for (kit_trial *trial = trials; trial < trials + count; trial++) {
        if (trial->has_failed || has_odd_spread(trial) || !is_steady(trial)) continue;
        if (!leader || trial->shown.confirmed > leader->shown.confirmed) leader = trial;
    }
    return leader;
}

static const char *give_verdicts(kit_trial *trials, size_t count, size_t picture_count) {
    bool any_has_usual_spread = false;
    for (size_t i = 0; i < count; i++) any_has_usual_spread |= !has_odd_spread(&trials[i]);
    for (kit_trial *trial = trials; trial < trials + count; trial++)
        trial->shown.verdict = is_broken(trial, any_has_usual_spread, picture_count)
                                   ? BESRA_VERDICT_BROKEN
                                   : BESRA_VERDICT_POSSIBLE;
    if (count == 1 && trials->shown.verdict == BESRA_VERDICT_POSSIBLE) {
        trials->shown.verdict = BESRA_VERDICT_CHOSEN; /* The options left no other. */
        return NULL;
    }
    kit_trial *leader = find_leader(trials, count);
    if (!leader)
        return "no trial finds objects steadily. The pictures may not show what the model detects, "
               "or it may take its pixels in a way that is not known";
    if (count_evidence(leader, picture_count) < LEAST_PICTURES)
        return "too few pictures show objects. Give at least 8 different ones that show what the "
               "model detects; 60 are better";
    bool has_rival = false;
    for (kit_trial *trial = trials; trial < trials + count; trial++) {
        if (trial == leader || trial->shown.verdict == BESRA_VERDICT_BROKEN) continue;
        if (rules_out(leader, trial, picture_count))
            trial->shown.verdict = BESRA_VERDICT_WORSE;
        else
            has_rival = true;
    }
    if (has_rival)
        return "several trials do about equally well. More pictures may settle it, or the code "
               "that trained the model";
    leader->shown.verdict = BESRA_VERDICT_CHOSEN;
    return NULL;
}

static int compare_trials(const void *left, const void *right) {
    const besra_trial *a = &((const kit_trial *)left)->shown;
    const besra_trial *b = &((const kit_trial *)right)->shown;
    if (a->verdict != b->verdict) return a->verdict - b->verdict;
    double merit_a = a->confirmed * a->agreement;
    double merit_b = b->confirmed * b->agreement;
    return (merit_a < merit_b) - (merit_a > merit_b);
}

const char *kit_judge_trials(kit_trial *trials, size_t count, size_t picture_count) {
    const char *doubt = give_verdicts(trials, count, picture_count);
    qsort(trials, count, sizeof *trials, compare_trials);
    return doubt;
}
