/* The page: for each measure its figures, charts and classes; then the images with most mistakes.
 */
#include <inttypes.h>

#include "base/text.h"
#include "eval/report/parts.h"

static const char style[] =
    "body{font:15px/1.45 system-ui,sans-serif;color:#1d2330}"
    "body{max-width:1120px;margin:2em auto;padding:0 1em}"
    "h1{font-size:1.5em;overflow-wrap:anywhere}"
    "h2{font-size:1.3em;margin-top:2em;border-bottom:2px solid #1d2330}"
    "h3{font-size:1.1em;margin:1.8em 0 .4em}"
    "p,figcaption{color:#4a5468}"
    ".chart{width:480px;max-width:100%;margin:1em 2em 0 0}"
    ".metrics{display:grid;grid-template-columns:repeat(auto-fill,minmax(160px,1fr));gap:8px}"
    ".metrics div{background:#f1f3f8;border-radius:6px;padding:12px}"
    ".metrics b{display:block;font-size:1.5em}"
    "table{border-collapse:collapse;width:100%;font-variant-numeric:tabular-nums}"
    "td,th{text-align:right;padding:3px 10px;border-bottom:1px solid #e2e6ee}"
    "td:first-child,th:first-child{text-align:left}"
    "td svg{width:120px;height:40px;display:block;margin-left:auto;background:#f6f7fb}"
    ".mistakes td:nth-child(3){width:35%}"
    ".mistakes td:last-child{text-align:left;color:#4a5468}"
    ".mistakes div{height:14px}"
    ".matrix{overflow-x:auto}"
    ".matrix table{width:auto;font-size:13px}"
    ".matrix td{min-width:34px;padding:5px 2px;text-align:center;border:1px solid #e2e6ee}"
    ".matrix th{border:0;font-weight:400;padding:2px 6px;text-align:center;vertical-align:bottom}"
    ".matrix th:first-child{text-align:right;vertical-align:middle;white-space:nowrap}"
    ".matrix span{writing-mode:vertical-rl;transform:rotate(180deg);white-space:nowrap}"
    ".worst{display:grid;grid-template-columns:repeat(auto-fill,minmax(320px,1fr));gap:16px}"
    "figure{margin:0;overflow-wrap:anywhere}"
    "figure svg{width:100%;height:270px;background:#20242c}"
    "figure text{paint-order:stroke;stroke:#000;stroke-width:.2em}"
    "polyline,rect,path{fill:none;stroke-width:2;vector-effect:non-scaling-stroke}";

static void put_figures(kit_page *p) {
    fputs("<div class='metrics'>", p->out);
    const char *name;
    for (size_t i = 0; (name = besra_measure_figure(p->scores->measure, i)); i++) {
        double value = kit_figure_named(p->scores, &p->scores->overall, name);
        if (value < 0)
            fprintf(p->out, "<div>%s<b>none</b></div>", name);
        else
            fprintf(p->out, "<div>%s<b>%.4f</b></div>", name, value);
    }
    fputs("</div>", p->out);
}

static void put_curves(kit_page *p) {
    const besra_accuracy_info *a = &p->scores->overall.accuracy;
    kit_put_precision_chart(p);
    kit_put_confidence_chart(p);
    fprintf(p->out,
            "<p>The best F1 at %s 0.5 is <b>%.4f</b>, with <b>conf %g</b>: precision %.4f, "
            "recall %.4f.</p>",
            kit_overlap_name(p), a->f1, a->score_threshold, a->precision, a->recall);
}

static const char *const *class_columns(besra_measure measure) {
    static const char *const objects[] = {"objects", "AP", "AP50", "precision",
                                          "recall",  "F1", "conf", NULL};
    static const char *const classes[] = {"images", "top1", "top5", NULL};
    static const char *const maps[] = {"pixels", "IoU", "pixel_accuracy", NULL};
    if (kit_measures_objects(measure)) return objects;
    return measure == BESRA_MEASURE_CLASSES ? classes : maps;
}

static void put_class(kit_page *p, const kit_figures *f) {
    const char *const *columns = class_columns(p->scores->measure);
    kit_put_text(p, "\n<tr><td>", f->accuracy.label);
    for (size_t i = 0; columns[i]; i++) {
        double value = kit_figure_named(p->scores, f, columns[i]);
        fputs("<td>", p->out);
        if (value >= 0) fprintf(p->out, "%.*f", i ? 3 : 0, value);
    }
    if (!kit_measures_objects(p->scores->measure)) return;
    fputs("<td>", p->out);
    kit_put_small_precision_chart(p, f);
}

static void put_classes(kit_page *p) {
    bool has_objects = kit_measures_objects(p->scores->measure);
    fputs("<h3>Classes</h3>", p->out);
    if (has_objects)
        fprintf(p->out,
                "<p>Precision, recall and F1 are at %s 0.5, with each class's best conf.</p>",
                kit_overlap_name(p));
    fputs("<table><tr><th>class", p->out);
    for (const char *const *column = class_columns(p->scores->measure); *column; column++)
        fprintf(p->out, "<th>%s", *column);
    if (has_objects) fputs("<th>precision-recall", p->out);
    for (size_t i = 0; i < p->dataset->category_count; i++)
        if (kit_is_reported(&p->scores->categories[i])) put_class(p, &p->scores->categories[i]);
    fputs("</table>", p->out);
}

static void put_measure(kit_page *p, bool shows_images) {
    static const char *const titles[KIT_MEASURES] = {
        "Boxes", "Oriented boxes", "Masks", "Keypoints", "Classification", "Semantic segmentation"};
    besra_measure measure = p->scores->measure;
    fprintf(p->out, "\n<h2>%s</h2>", titles[measure]);
    put_figures(p);
    if (kit_measures_objects(measure)) {
        put_curves(p);
        kit_put_mistakes(p);
    }
    kit_put_confusion(p);
    if (kit_measures_objects(measure) && shows_images) kit_put_worst_images(p);
    if (measure == BESRA_MEASURE_CLASSES) kit_put_misclassified_images(p);
    put_classes(p);
}

static void put_page(kit_page *p, kit_report report, const char *subject) {
    const besra_evaluation_info *info = report.info;
    fputs("<!doctype html><html lang='en'><meta charset='utf-8'>"
          "<meta name='viewport' content='width=device-width'>",
          p->out);
    kit_put_text(p, "<title>Accuracy of ", subject);
    fprintf(p->out, "</title><style>%s</style>", style);
    kit_put_text(p, "<h1>Accuracy of ", subject);
    fprintf(p->out, "</h1><p>%" PRIu64 " images", info->images);
    if (kit_measures_objects(report.scores->measure))
        fprintf(p->out, " and %" PRIu64 " objects", report.scores->overall.accuracy.objects);
    kit_put_text(p, ", labelled in ", p->dataset->path);
    fputs(".", p->out);
    if (info->images_left_out)
        fprintf(p->out, " <b>%" PRIu64 " more could not be used.</b>", info->images_left_out);
    if (info->images_without_results)
        fprintf(p->out, " <b>%" PRIu64 " have no results.</b>", info->images_without_results);
    fputs("</p>", p->out);
    /* A model's masks or keypoints come before its boxes. */
    for (size_t i = report.measure_count; i-- > 0;) {
        p->scores = &report.scores[i];
        put_measure(p, i + 1 == report.measure_count);
    }
    fputs("</html>\n", p->out);
}

char *kit_report_html(kit_report report, const char *subject) {
    char *html = NULL;
    size_t size;
    kit_page p = {.dataset = report.dataset, .out = open_memstream(&html, &size)};
    if (!p.out) return NULL;
    locale_t callers = uselocale(besra_c_locale());
    put_page(&p, report, subject);
    uselocale(callers);
    p.is_out_of_memory |= ferror(p.out) != 0;
    p.is_out_of_memory |= fclose(p.out) != 0;
    besra_region_free(&p.memory);
    if (!p.is_out_of_memory) return html;
    free(html);
    return NULL;
}
