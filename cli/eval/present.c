#include "cli/eval/present.h"

#include <stdio.h>

#include "cli/output/values.h"

const char *eval_category_label(const eval_category *category, cli_label_room *room) {
    if (category->name) return category->name;
    snprintf(room->text, sizeof room->text, "class %d", (int)category->id);
    return room->text;
}

static void add_row(const eval_figures *f, const char *label, cli_text *text) {
    cli_text_printf(text, "%7zu  %6.4f  %6.4f  %9.4f  %6.4f  %6.4f  %8.6g  %s\n", f->objects,
                    f->metrics[0], f->metrics[1], f->best.precision, f->best.recall, f->best.f1,
                    f->best.threshold, label);
}

void eval_add_table(const eval_dataset *d, const eval_scores *scores, cli_text *text) {
    cli_text_add(text, "objects      AP    AP50  precision  recall      F1      conf  class\n");
    for (size_t i = 0; i < d->category_count; i++) {
        cli_label_room room;
        if (scores->categories[i].objects)
            add_row(&scores->categories[i], eval_category_label(&d->categories[i], &room), text);
    }
    add_row(&scores->overall, "(all)", text);
    cli_text_printf(
        text,
        "\nPrecision, recall and F1 are at IoU 0.5, with the --conf that gives the best F1.\n"
        "COCO metrics on %zu images:\n",
        scores->images);
    for (int i = 0; i < EVAL_METRICS; i++) {
        double value = scores->overall.metrics[i];
        cli_text_printf(text, "  %-5s ", eval_metric_names[i]);
        if (value < 0)
            cli_text_add(text, "  none");
        else
            cli_text_printf(text, "%6.4f", value);
        if (i % 6 == 5) cli_text_add(text, "\n");
    }
}

static void add_figures(const eval_figures *f, cli_text *text) {
    for (int i = 0; i < EVAL_METRICS; i++)
        cli_text_printf(text, "\"%s\":%.10g,", eval_metric_names[i], f->metrics[i]);
    cli_text_printf(
        text, "\"precision\":%.10g,\"recall\":%.10g,\"F1\":%.10g,\"conf\":%.10g,\"objects\":%zu",
        f->best.precision, f->best.recall, f->best.f1, f->best.threshold, f->objects);
}

void eval_add_json(const eval_dataset *d, const eval_scores *scores, cli_text *text) {
    cli_text_add(text, "{");
    add_figures(&scores->overall, text);
    cli_text_printf(text, ",\"images\":%zu,\"images_left_out\":%zu,\"classes\":[", scores->images,
                    d->image_count - scores->images);
    for (size_t i = 0, shown = 0; i < d->category_count; i++) {
        if (!scores->categories[i].objects) continue;
        cli_label_room room;
        cli_add_integer(text,
                        shown++ ? ",{\"category_id\":" : "{\"category_id\":", d->categories[i].id);
        cli_add_json_string(text, ",\"label\":", eval_category_label(&d->categories[i], &room));
        cli_text_add(text, ",");
        add_figures(&scores->categories[i], text);
        cli_text_add(text, "}");
    }
    cli_text_add(text, "]}\n");
}
