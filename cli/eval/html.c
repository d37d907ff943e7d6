/* The report: figures, precision-recall curves, and the images with the most mistakes. */
#include <math.h>

#include "cli/eval/present.h"
#include "cli/options.h"
#include "media/image.h"
#include "media/utf8.h"

enum { WORST_IMAGES = 12, THUMBNAIL_SIDE = 480, MOST_LABELS = 12 };

static const char style[] =
    "body{font:15px/1.45 system-ui,sans-serif;color:#1d2330;max-width:1120px;margin:2em "
    "auto;padding:0 1em}"
    "h1{font-size:1.5em;overflow-wrap:anywhere}h2{font-size:1.15em;margin-top:2em}p,figcaption{"
    "color:#4a5468}"
    ".top{display:flex;flex-wrap:wrap;gap:2em;align-items:flex-start}.top>svg{width:440px;max-"
    "width:100%}"
    ".metrics{flex:1;min-width:300px;display:grid;grid-template-columns:repeat(3,1fr);gap:8px}"
    ".metrics div{background:#f1f3f8;border-radius:6px;padding:12px}.metrics "
    "b{display:block;font-size:1.5em}"
    "table{border-collapse:collapse;width:100%;font-variant-numeric:tabular-nums}"
    "td,th{text-align:right;padding:3px 10px;border-bottom:1px solid "
    "#e2e6ee}td:first-child,th:first-child{text-align:left}"
    "td svg{width:120px;height:40px;display:block;margin-left:auto;background:#f6f7fb}"
    ".worst{display:grid;grid-template-columns:repeat(auto-fill,minmax(320px,1fr));gap:16px}"
    "figure{margin:0;overflow-wrap:anywhere}figure svg{width:100%;height:270px;background:#20242c}"
    "polyline,rect,path{fill:none;stroke-width:2;vector-effect:non-scaling-stroke}"
    "figure text{paint-order:stroke;stroke:#000;stroke-width:.2em}";

#define BLUE "#2563eb"
#define AMBER "#d97706"
#define FOUND "#22c55e"
#define MISSED "#38bdf8"
#define FALSE_ONE "#fb7185"

static void add_escaped(cli_text *text, const char *before, const char *string) {
    cli_text_add(text, before);
    while (*string) {
        const char *start = string;
        uint32_t character = media_utf8_next(&string);
        if (character == MEDIA_REPLACEMENT_CHARACTER ||
            (character < 0x80 && strchr("<>&\"'", (int)character)))
            cli_text_printf(text, "&#%u;", character);
        else
            cli_text_append(text, start, (size_t)(string - start));
    }
}

static void add_base64(cli_text *text, const uint8_t *data, size_t size) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < size; at += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++) group = group << 8 | (at + i < size ? data[at + i] : 0);
        for (size_t i = 0; i < 4; i++)
            cli_text_append(text, at + i <= size ? &digits[group >> (18 - 6 * i) & 63] : "=", 1);
    }
}

/* In a square of 100. */
static void add_curves(const eval_figures *f, cli_text *text) {
    for (int curve = 0; curve < 2; curve++) {
        cli_text_printf(text, "<polyline stroke='%s' points='", curve ? BLUE : AMBER);
        for (int i = 0; i < EVAL_RECALL_STEPS; i++)
            cli_text_printf(text, "%d,%.1f ", i,
                            100 * (1 - (curve ? f->precision_50 : f->precision_75)[i]));
        cli_text_add(text, "'/>");
    }
}

static void add_overview(const eval_figures *f, cli_text *text) {
    cli_text_add(text, "<div class='top'><div class='metrics'>");
    for (int i = 0; i < EVAL_METRICS; i++) {
        if (f->metrics[i] < 0)
            cli_text_printf(text, "<div>%s<b>none</b></div>", eval_metric_names[i]);
        else
            cli_text_printf(text, "<div>%s<b>%.4f</b></div>", eval_metric_names[i], f->metrics[i]);
    }
    cli_text_add(text, "</div><svg viewBox='-15 -4 120 119' font-size='4' role='img' "
                       "aria-label='Precision against recall'>");
    for (int at = 0; at <= 100; at += 20)
        cli_text_printf(text,
                        "<path stroke='#e2e6ee' style='stroke-width:1' d='M%d 0V100M0 %dH100'/>"
                        "<text x='%d' y='106' text-anchor='middle'>%g</text><text x='-2' y='%d' "
                        "text-anchor='end'>%g</text>",
                        at, at, at, at / 100.0, 101 - at, at / 100.0);
    add_curves(f, text);
    cli_text_add(text,
                 "<text x='50' y='113' text-anchor='middle'>Recall</text>"
                 "<text transform='rotate(-90)' x='-50' y='-11' text-anchor='middle'>Precision, "
                 "mean over classes</text>"
                 "<text x='80' y='7' fill='" BLUE "'>IoU 0.5</text><text x='80' y='13' fill='" AMBER
                 "'>IoU 0.75</text></svg></div>");
    cli_text_printf(text,
                    "<p>The best F1 at IoU 0.5 is <b>%.4f</b>, with <b>--conf %g</b>: precision "
                    "%.4f, recall %.4f.</p>",
                    f->best.f1, f->best.threshold, f->best.precision, f->best.recall);
}

static void add_classes(const eval_dataset *d, const eval_scores *scores, cli_text *text) {
    cli_text_add(text, "<h2>Classes</h2><p>Precision, recall and F1 are at IoU 0.5, with each "
                       "class's best threshold.</p>"
                       "<table><tr><th>Class<th>Objects<th>AP<th>AP50<th>Precision<th>Recall<th>F1<"
                       "th>conf<th>Precision-recall");
    for (size_t i = 0; i < d->category_count; i++) {
        const eval_figures *f = &scores->categories[i];
        if (!f->objects) continue;
        cli_label_room room;
        add_escaped(text, "\n<tr><td>", eval_category_label(&d->categories[i], &room));
        cli_text_printf(text,
                        "<td>%zu<td>%.3f<td>%.3f<td>%.3f<td>%.3f<td>%.3f<td>%.3f<td><svg "
                        "viewBox='-1 -4 102 108' preserveAspectRatio='none'>",
                        f->objects, f->metrics[0], f->metrics[1], f->best.precision, f->best.recall,
                        f->best.f1, f->best.threshold);
        add_curves(f, text);
        cli_text_add(text, "</svg>");
    }
    cli_text_add(text, "</table>");
}

typedef struct {
    uint32_t image;
    size_t found, missed, false_ones;
} tally;

typedef struct {
    const eval_dataset *dataset;
    const eval_scores *scores;
    bool *is_found; /* For each object. */
    cli_text *text;
} gallery;

static bool counts(const gallery *g, size_t detection) {
    return g->scores->matches[detection] != EVAL_IGNORED &&
           g->dataset->detections[detection].score > g->scores->overall.best.threshold;
}

/* Without its picture, an image still shows its boxes. */
static void add_picture(const eval_image *image, cli_text *text) {
    media_image whole = {0}, small = {0};
    besra_error error;
    char *jpeg = NULL;
    size_t size;
    if (image->path && media_image_read(image->path, &whole, &error)) {
        double scale = fmin(1, (double)THUMBNAIL_SIDE / CLI_MAX(whole.width, whole.height));
        if (media_image_scale(&whole, (uint32_t)ceil(whole.width * scale),
                              (uint32_t)ceil(whole.height * scale), &small, &error) &&
            media_image_to_jpeg(&small, &jpeg, &size, &error)) {
            cli_text_printf(text, "<image width='%u' height='%u' href='data:image/jpeg;base64,",
                            whole.width, whole.height);
            add_base64(text, (const uint8_t *)jpeg, size);
            cli_text_add(text, "'/>");
        }
    }
    free(jpeg), media_image_free(&whole), media_image_free(&small);
}

static void add_box(const gallery *g, const eval_box *b, const char *colour, bool is_labelled) {
    cli_label_room room;
    const char *label = eval_category_label(&g->dataset->categories[b->category], &room);
    cli_text_printf(
        g->text,
        "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' stroke='%s' pointer-events='all'>",
        b->box[0], b->box[1], b->box[2], b->box[3], colour);
    add_escaped(g->text, "<title>", label);
    if (b->score != 0) cli_text_printf(g->text, " %.2f", b->score);
    cli_text_add(g->text, "</title></rect>");
    if (!is_labelled) return;
    cli_text_printf(g->text, "<text x='%.1f' y='%.1f' dy='1em' fill='%s'>", b->box[0], b->box[1],
                    colour);
    add_escaped(g->text, "", label);
    cli_text_add(g->text, "</text>");
}

static void add_figure(const gallery *g, const tally *t) {
    const eval_dataset *d = g->dataset;
    const eval_image *image = &d->images[t->image];
    double width = image->width, height = image->height;
    for (const eval_box *b = d->objects; !image->width && b < d->objects + d->object_count; b++)
        if (b->image == t->image)
            width = fmax(width, b->box[0] + b->box[2]),
            height = fmax(height, b->box[1] + b->box[3]);
    cli_text_printf(g->text, "\n<figure><svg viewBox='0 0 %.0f %.0f' font-size='%.1f'>", width,
                    height, fmax(width / 32, height / 24));
    add_picture(image, g->text);
    bool is_labelled = t->missed + t->false_ones <= MOST_LABELS;
    for (size_t i = 0; i < d->object_count; i++)
        if (d->objects[i].image == t->image && !d->objects[i].is_crowd && !g->is_found[i])
            add_box(g, &d->objects[i], MISSED, is_labelled);
    for (size_t i = 0; i < d->detection_count; i++) {
        bool is_false = g->scores->matches[i] == EVAL_FALSE;
        if (d->detections[i].image == t->image && counts(g, i))
            add_box(g, &d->detections[i], is_false ? FALSE_ONE : FOUND, is_labelled && is_false);
    }
    add_escaped(g->text, "</svg><figcaption>", image->file);
    cli_text_printf(g->text, ": %zu missed, %zu false, %zu found</figcaption></figure>", t->missed,
                    t->false_ones, t->found);
}

static int by_mistakes(const void *left, const void *right) {
    const tally *a = left, *b = right;
    size_t first = a->missed + a->false_ones, second = b->missed + b->false_ones;
    return first != second ? (first < second) - (first > second)
                           : (a->image > b->image) - (a->image < b->image);
}

static void add_worst(const eval_dataset *d, const eval_scores *scores, cli_text *text) {
    gallery g = {d, scores, cli_allocate(d->object_count, sizeof(bool)), text};
    tally *tallies = cli_allocate(d->image_count, sizeof *tallies);
    for (uint32_t i = 0; i < d->image_count; i++) tallies[i].image = i;
    for (size_t i = 0; i < d->detection_count; i++) {
        if (!counts(&g, i)) continue;
        if (scores->matches[i] == EVAL_FALSE)
            tallies[d->detections[i].image].false_ones++;
        else
            tallies[d->detections[i].image].found++, g.is_found[scores->matches[i]] = true;
    }
    for (size_t i = 0; i < d->object_count; i++)
        tallies[d->objects[i].image].missed += !d->objects[i].is_crowd && !g.is_found[i] &&
                                               !d->images[d->objects[i].image].is_left_out;
    qsort(tallies, d->image_count, sizeof *tallies, by_mistakes);
    cli_text_printf(text,
                    "<h2>Worst images</h2><p>At IoU 0.5 and --conf %g: <b "
                    "style='color:#0284c7'>missed objects</b>, "
                    "<b style='color:#e11d48'>false detections</b> and <b "
                    "style='color:#16a34a'>right ones</b>. "
                    "Point at a box for its class.</p><div class='worst'>",
                    scores->overall.best.threshold);
    size_t shown = 0;
    for (; shown < CLI_MIN(d->image_count, WORST_IMAGES) &&
           tallies[shown].missed + tallies[shown].false_ones;
         shown++)
        add_figure(&g, &tallies[shown]);
    cli_text_add(text, shown ? "</div>" : "No image has a mistake.</div>");
    free(tallies), free(g.is_found);
}

void eval_add_html(const eval_dataset *d, const eval_scores *scores, const char *subject,
                   cli_text *text) {
    add_escaped(text,
                "<!doctype html><html lang='en'><meta charset='utf-8'>"
                "<meta name='viewport' content='width=device-width'><title>Accuracy of ",
                subject);
    cli_text_printf(text, "</title><style>%s</style>", style);
    add_escaped(text, "<h1>Accuracy of ", subject);
    cli_text_printf(text, "</h1><p>%zu images and %zu objects", scores->images,
                    scores->overall.objects);
    add_escaped(text, ", labelled in ", d->path);
    cli_text_add(text, ".");
    if (scores->images < d->image_count)
        cli_text_printf(text, " <b>%zu more could not be used.</b>",
                        d->image_count - scores->images);
    cli_text_add(text, "</p>");
    add_overview(&scores->overall, text);
    add_worst(d, scores, text);
    add_classes(d, scores, text);
    cli_text_add(text, "</html>\n");
}
