/* The page: figures, precision-recall curves, and the images with the most mistakes. */
#include <besra/kit/files.h>
#include <besra/kit/picture.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/portable.h"
#include "base/text.h"
#include "eval/report.h"

enum { WORST_IMAGES = 12, THUMBNAIL_SIDE = 480, MAX_LABELLED_MISTAKES = 12 };

#define COLOUR_50 "#2563eb"
#define COLOUR_75 "#d97706"
#define COLOUR_FOUND "#22c55e"
#define COLOUR_MISSED "#38bdf8"
#define COLOUR_FALSE "#fb7185"

static const char style[] =
    "body{font:15px/1.45 system-ui,sans-serif;color:#1d2330}"
    "body{max-width:1120px;margin:2em auto;padding:0 1em}"
    "h1{font-size:1.5em;overflow-wrap:anywhere}"
    "h2{font-size:1.15em;margin-top:2em}"
    "p,figcaption{color:#4a5468}"
    ".top{display:flex;flex-wrap:wrap;gap:2em;align-items:flex-start}"
    ".top>svg{width:440px;max-width:100%}"
    ".metrics{flex:1;min-width:300px;display:grid;grid-template-columns:repeat(3,1fr);gap:8px}"
    ".metrics div{background:#f1f3f8;border-radius:6px;padding:12px}"
    ".metrics b{display:block;font-size:1.5em}"
    "table{border-collapse:collapse;width:100%;font-variant-numeric:tabular-nums}"
    "td,th{text-align:right;padding:3px 10px;border-bottom:1px solid #e2e6ee}"
    "td:first-child,th:first-child{text-align:left}"
    "td svg{width:120px;height:40px;display:block;margin-left:auto;background:#f6f7fb}"
    ".worst{display:grid;grid-template-columns:repeat(auto-fill,minmax(320px,1fr));gap:16px}"
    "figure{margin:0;overflow-wrap:anywhere}"
    "figure svg{width:100%;height:270px;background:#20242c}"
    "figure text{paint-order:stroke;stroke:#000;stroke-width:.2em}"
    "polyline,rect,path{fill:none;stroke-width:2;vector-effect:non-scaling-stroke}";

typedef struct {
    uint32_t image;
    size_t found, missed, false_positives;
} image_tally;

typedef struct {
    const kit_dataset *dataset;
    const kit_scores *scores;
    FILE *out;
    bool *is_found; /* For each object. */
    image_tally *tallies;
    bool is_out_of_memory;
} page;

static void put_text(page *p, const char *markup_before, const char *text) {
    fputs(markup_before, p->out);
    char *valid = besra_escape(text, BESRA_ESCAPE_LINE);
    p->is_out_of_memory |= !valid;
    for (const char *at = valid; at && *at; at++) {
        if (strchr("<>&\"'", *at))
            fprintf(p->out, "&#%d;", *at);
        else
            fputc(*at, p->out);
    }
    free(valid);
}

/* In a square of 100. */
static void put_curve(FILE *out, const double *precisions, const char *colour) {
    fprintf(out, "<polyline stroke='%s' points='", colour);
    for (int i = 0; i < KIT_RECALL_POINTS; i++)
        fprintf(out, "%d,%.1f ", i, 100 * (1 - precisions[i]));
    fputs("'/>", out);
}

static void put_curves(FILE *out, const kit_figures *f) {
    put_curve(out, f->precision_75, COLOUR_75);
    put_curve(out, f->precision_50, COLOUR_50);
}

static void put_overview(FILE *out, const kit_figures *f) {
    const besra_accuracy_info *a = &f->accuracy;
    fputs("<div class='top'><div class='metrics'>", out);
    for (size_t i = 0; i < BESRA_METRIC_COUNT; i++) {
        if (a->metrics[i] < 0)
            fprintf(out, "<div>%s<b>none</b></div>", besra_metric_name(i));
        else
            fprintf(out, "<div>%s<b>%.4f</b></div>", besra_metric_name(i), a->metrics[i]);
    }
    fputs("</div><svg viewBox='-15 -4 120 119' font-size='4' role='img' "
          "aria-label='Precision against recall'>",
          out);
    for (int at = 0; at <= 100; at += 20) {
        fprintf(out, "<path stroke='#e2e6ee' style='stroke-width:1' d='M%d 0V100M0 %dH100'/>", at,
                at);
        fprintf(out, "<text x='%d' y='106' text-anchor='middle'>%g</text>", at, at / 100.0);
        fprintf(out, "<text x='-2' y='%d' text-anchor='end'>%g</text>", 101 - at, at / 100.0);
    }
    put_curves(out, f);
    fputs("<text x='50' y='113' text-anchor='middle'>Recall</text>"
          "<text transform='rotate(-90)' x='-50' y='-11' text-anchor='middle'>"
          "Precision, mean over classes</text>"
          "<text x='80' y='7' fill='" COLOUR_50 "'>IoU 0.5</text>"
          "<text x='80' y='13' fill='" COLOUR_75 "'>IoU 0.75</text></svg></div>",
          out);
    fprintf(out,
            "<p>The best F1 at IoU 0.5 is <b>%.4f</b>, with <b>conf %g</b>: precision %.4f, "
            "recall %.4f.</p>",
            a->f1, a->score_threshold, a->precision, a->recall);
}

static void put_classes(page *p) {
    fputs("<h2>Classes</h2>"
          "<p>Precision, recall and F1 are at IoU 0.5, with each class's best threshold.</p>"
          "<table><tr><th>Class<th>Objects<th>AP<th>AP50<th>Precision<th>Recall<th>F1<th>conf"
          "<th>Precision-recall",
          p->out);
    for (size_t i = 0; i < p->dataset->category_count; i++) {
        const kit_figures *f = &p->scores->categories[i];
        const besra_accuracy_info *a = &f->accuracy;
        if (!a->objects) continue;
        put_text(p, "\n<tr><td>", a->label);
        fprintf(p->out, "<td>%zu<td>%.3f<td>%.3f<td>%.3f<td>%.3f<td>%.3f<td>%.3f",
                (size_t)a->objects, a->metrics[BESRA_METRIC_AP], a->metrics[BESRA_METRIC_AP50],
                a->precision, a->recall, a->f1, a->score_threshold);
        fputs("<td><svg viewBox='-1 -4 102 108' preserveAspectRatio='none'>", p->out);
        put_curves(p->out, f);
        fputs("</svg>", p->out);
    }
    fputs("</table>", p->out);
}

static bool is_shown(const page *p, size_t detection) {
    return p->scores->matches[detection] != KIT_IGNORED &&
           p->dataset->detections[detection].score > p->scores->overall.accuracy.score_threshold;
}

static bool is_missed(const page *p, size_t object) {
    const kit_labelled_box *box = &p->dataset->objects[object];
    return !box->is_crowd && !p->is_found[object] && !p->dataset->images[box->image].is_left_out;
}

/* NULL if it cannot be had. The image then still shows its boxes. */
static unsigned char *base64_thumbnail(const besra_picture *whole) {
    double scale = fmin(1, (double)THUMBNAIL_SIDE / BESRA_MAX(whole->width, whole->height));
    besra_picture small = {0};
    void *jpeg = NULL;
    size_t size = 0;
    if (besra_picture_scale(whole, (uint32_t)ceil(whole->width * scale),
                            (uint32_t)ceil(whole->height * scale), &small, NULL) == BESRA_OK)
        besra_picture_encode(&small, BESRA_ENCODING_JPEG, &jpeg, &size, NULL);
    unsigned char *base64 = jpeg ? malloc((size + 2) / 3 * 4 + 1) : NULL;
    if (base64) EVP_EncodeBlock(base64, jpeg, (int)size);
    free(jpeg);
    besra_picture_free(&small);
    return base64;
}

static void put_picture(FILE *out, const char *path) {
    besra_picture whole = {0};
    if (!path || besra_picture_read(path, NULL, &whole, NULL) != BESRA_OK) return;
    unsigned char *base64 = base64_thumbnail(&whole);
    if (base64)
        fprintf(out, "<image width='%u' height='%u' href='data:image/jpeg;base64,%s'/>",
                whole.width, whole.height, (const char *)base64);
    free(base64);
    besra_picture_free(&whole);
}

static void put_box(page *p, const kit_labelled_box *b, const char *colour, bool is_labelled) {
    const char *label = p->scores->categories[b->category].accuracy.label;
    fprintf(p->out,
            "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' stroke='%s' pointer-events='all'>",
            b->box[0], b->box[1], b->box[2], b->box[3], colour);
    put_text(p, "<title>", label);
    if (b->score != 0) fprintf(p->out, " %.2f", b->score);
    fputs("</title></rect>", p->out);
    if (!is_labelled) return;
    fprintf(p->out, "<text x='%.1f' y='%.1f' dy='1em' fill='%s'>", b->box[0], b->box[1], colour);
    put_text(p, "", label);
    fputs("</text>", p->out);
}

static size_t count_mistakes(const image_tally *tally) {
    return tally->missed + tally->false_positives;
}

static void put_figure(page *p, const image_tally *tally) {
    const kit_dataset *d = p->dataset;
    const kit_dataset_image *image = &d->images[tally->image];
    double width = image->width, height = image->height;
    for (size_t i = 0; !image->width && i < d->object_count; i++) {
        if (d->objects[i].image != tally->image) continue;
        width = fmax(width, d->objects[i].box[0] + d->objects[i].box[2]);
        height = fmax(height, d->objects[i].box[1] + d->objects[i].box[3]);
    }
    fprintf(p->out, "\n<figure><svg viewBox='0 0 %.0f %.0f' font-size='%.1f'>", width, height,
            fmax(width / 32, height / 24));
    put_picture(p->out, image->path);
    bool is_labelled = count_mistakes(tally) <= MAX_LABELLED_MISTAKES;
    for (size_t i = 0; i < d->object_count; i++)
        if (d->objects[i].image == tally->image && is_missed(p, i))
            put_box(p, &d->objects[i], COLOUR_MISSED, is_labelled);
    for (size_t i = 0; i < d->detection_count; i++) {
        if (d->detections[i].image != tally->image || !is_shown(p, i)) continue;
        if (p->scores->matches[i] == KIT_FALSE_POSITIVE)
            put_box(p, &d->detections[i], COLOUR_FALSE, is_labelled);
        else
            put_box(p, &d->detections[i], COLOUR_FOUND, false);
    }
    put_text(p, "</svg><figcaption>", image->file);
    fprintf(p->out, ": %zu missed, %zu false, %zu found</figcaption></figure>", tally->missed,
            tally->false_positives, tally->found);
}

static int by_mistakes(const void *left, const void *right) {
    const image_tally *a = left, *b = right;
    if (count_mistakes(a) != count_mistakes(b))
        return count_mistakes(a) < count_mistakes(b) ? 1 : -1;
    return (a->image > b->image) - (a->image < b->image);
}

static void rank_images(page *p) {
    const kit_dataset *d = p->dataset;
    for (uint32_t i = 0; i < d->image_count; i++) p->tallies[i].image = i;
    for (size_t i = 0; i < d->detection_count; i++) {
        if (!is_shown(p, i)) continue;
        image_tally *tally = &p->tallies[d->detections[i].image];
        if (p->scores->matches[i] == KIT_FALSE_POSITIVE) {
            tally->false_positives++;
        } else {
            tally->found++;
            p->is_found[p->scores->matches[i]] = true;
        }
    }
    for (size_t i = 0; i < d->object_count; i++)
        p->tallies[d->objects[i].image].missed += is_missed(p, i);
    qsort(p->tallies, d->image_count, sizeof *p->tallies, by_mistakes);
}

static void put_worst_images(page *p) {
    rank_images(p);
    fprintf(p->out,
            "<h2>Worst images</h2><p>At IoU 0.5 and conf %g: "
            "<b style='color:#0284c7'>missed objects</b>, "
            "<b style='color:#e11d48'>false detections</b> and "
            "<b style='color:#16a34a'>right ones</b>. "
            "Point at a box for its class.</p><div class='worst'>",
            p->scores->overall.accuracy.score_threshold);
    for (size_t i = 0; i < BESRA_MIN(p->dataset->image_count, WORST_IMAGES); i++)
        if (count_mistakes(&p->tallies[i])) put_figure(p, &p->tallies[i]);
    fputs(count_mistakes(&p->tallies[0]) ? "</div>" : "No image has a mistake.</div>", p->out);
}

static void put_page(page *p, const besra_evaluation_info *info, const char *subject) {
    fputs("<!doctype html><html lang='en'><meta charset='utf-8'>"
          "<meta name='viewport' content='width=device-width'>",
          p->out);
    put_text(p, "<title>Accuracy of ", subject);
    fprintf(p->out, "</title><style>%s</style>", style);
    put_text(p, "<h1>Accuracy of ", subject);
    fprintf(p->out, "</h1><p>%zu images and %zu objects", (size_t)info->images,
            (size_t)p->scores->overall.accuracy.objects);
    put_text(p, ", labelled in ", p->dataset->path);
    fputs(".", p->out);
    if (info->images_left_out)
        fprintf(p->out, " <b>%zu more could not be used.</b>", (size_t)info->images_left_out);
    if (info->images_without_results)
        fprintf(p->out, " <b>%zu have no results.</b>", (size_t)info->images_without_results);
    fputs("</p>", p->out);
    put_overview(p->out, &p->scores->overall);
    put_worst_images(p);
    put_classes(p);
    fputs("</html>\n", p->out);
}

char *kit_report_html(const kit_dataset *d, const kit_scores *scores,
                      const besra_evaluation_info *info, const char *subject) {
    char *html = NULL;
    size_t size;
    page p = {.dataset = d,
              .scores = scores,
              .out = open_memstream(&html, &size),
              .is_found = calloc(d->object_count, sizeof *p.is_found),
              .tallies = calloc(d->image_count, sizeof *p.tallies)};
    p.is_out_of_memory = !p.out || !p.is_found || !p.tallies;
    if (!p.is_out_of_memory) {
        locale_t callers = uselocale(besra_c_locale());
        put_page(&p, info, subject);
        uselocale(callers);
        p.is_out_of_memory |= ferror(p.out) != 0;
    }
    if (p.out) p.is_out_of_memory |= fclose(p.out) != 0;
    free(p.is_found);
    free(p.tallies);
    if (!p.is_out_of_memory) return html;
    free(html);
    return NULL;
}
