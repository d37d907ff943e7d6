/* Curves, each in a square of 100, and the bars of the mistakes. */
#include <math.h>

#include "base/portable.h"
#include "eval/report/parts.h"

#define BLUE "#2563eb"
#define ORANGE "#d97706"
#define GREY "#7b8598"

static void put_curve(FILE *out, const double *values, const char *colour) {
    fprintf(out, "<polyline stroke='%s' points='", colour);
    for (int i = 0; i < KIT_CURVE_POINTS; i++) fprintf(out, "%d,%.1f ", i, 100 * (1 - values[i]));
    fputs("'/>", out);
}

static void open_chart(FILE *out, const char *x_title, const char *y_title) {
    fprintf(out,
            "<svg class='chart' viewBox='-15 -10 120 125' font-size='4' role='img' "
            "aria-label='%s against %s'>",
            y_title, x_title);
    for (int at = 0; at <= 100; at += 20) {
        fprintf(out, "<path stroke='#e2e6ee' style='stroke-width:1' d='M%d 0V100M0 %dH100'/>", at,
                at);
        fprintf(out, "<text x='%d' y='106' text-anchor='middle'>%g</text>", at, at / 100.0);
        fprintf(out, "<text x='-2' y='%d' text-anchor='end'>%g</text>", 101 - at, at / 100.0);
    }
    fprintf(out,
            "<text x='50' y='113' text-anchor='middle'>%s</text>"
            "<text transform='rotate(-90)' x='-50' y='-11' text-anchor='middle'>%s</text>",
            x_title, y_title);
}

static void put_precision_curves(FILE *out, const kit_figures *f) {
    put_curve(out, f->precision_75, ORANGE);
    put_curve(out, f->precision_50, BLUE);
}

void kit_put_precision_chart(kit_page *p) {
    open_chart(p->out, "Recall", "Precision, mean over classes");
    put_precision_curves(p->out, &p->scores->overall);
    fprintf(p->out,
            "<text x='0' y='-4' fill='" BLUE "'>%s 0.5</text>"
            "<text x='30' y='-4' fill='" ORANGE "'>%s 0.75</text></svg>",
            kit_overlap_name(p), kit_overlap_name(p));
}

void kit_put_small_precision_chart(kit_page *p, const kit_figures *figures) {
    fputs("<svg viewBox='-1 -4 102 108' preserveAspectRatio='none'>", p->out);
    put_precision_curves(p->out, figures);
    fputs("</svg>", p->out);
}

void kit_put_confidence_chart(kit_page *p) {
    const besra_accuracy_info *best = &p->scores->overall.accuracy;
    open_chart(p->out, "Confidence threshold", "F1, over all objects");
    put_curve(p->out, p->scores->precision_by_score, GREY);
    put_curve(p->out, p->scores->recall_by_score, ORANGE);
    put_curve(p->out, p->scores->f1_by_score, BLUE);
    fprintf(p->out,
            "<circle cx='%.1f' cy='%.1f' r='1.4' fill='" BLUE "'/>"
            "<text x='0' y='-4' fill='" BLUE "'>F1</text>"
            "<text x='12' y='-4' fill='" GREY "'>Precision</text>"
            "<text x='37' y='-4' fill='" ORANGE "'>Recall</text></svg>",
            100 * best->score_threshold, 100 * (1 - best->f1));
}

void kit_put_mistakes(kit_page *p) {
    static const struct {
        kit_outcome outcome;
        const char *name, *meaning;
    } kinds[] = {
        {KIT_FOUND, "Found", "The right class, with an overlap of 0.5 or more"},
        {KIT_MISSED, "Missed", "An object that no detection accounts for"},
        {KIT_MISPLACED, "Misplaced", "The right class, with an overlap from 0.1 to 0.5"},
        {KIT_MISCLASSIFIED, "Misclassified", "Another class, with an overlap of 0.5 or more"},
        {KIT_FALSE, "False", "A detection of nothing, or a second one of an object"},
    };
    const double *counts = p->scores->overall.outcomes;
    double most = 1;
    for (size_t i = 0; i < BESRA_COUNT(kinds); i++) most = fmax(most, counts[kinds[i].outcome]);
    fprintf(p->out, "<h3>Mistakes</h3><p>At conf %g.</p><table class='mistakes'>",
            p->scores->overall.accuracy.score_threshold);
    for (size_t i = 0; i < BESRA_COUNT(kinds); i++) {
        double count = counts[kinds[i].outcome];
        fprintf(p->out,
                "<tr><td>%s<td>%.0f<td><div style='width:%.1f%%;background:%s'></div><td>%s",
                kinds[i].name, count, 100 * count / most,
                kinds[i].outcome == KIT_FOUND ? BLUE : ORANGE, kinds[i].meaning);
    }
    fputs("</table>", p->out);
}
