#include "cli/output/formats.h"

#include <math.h>

#include "cli/options.h"
#include "cli/output/values.h"

typedef void format_writer(cli_formatter *f, const cli_report *report, cli_text *text);

static void add_text(cli_formatter *f, const cli_report *report, cli_text *text) {
    if (report->is_video)
        cli_text_printf(text, "%s, frame %zu at %.3f s (%u x %u): ", report->source, report->frame,
                        report->time, report->width, report->height);
    else if (report->width)
        cli_text_printf(text, "%s (%u x %u): ", report->source, report->width, report->height);
    else
        cli_text_printf(text, "image %zu: ", report->frame);
    cli_text_printf(text, "%zu object%s%s\n", report->count, report->count == 1 ? "" : "s",
                    report->truncated ? ", and more that a limit left out (--max-det 0 lifts it)"
                                      : "");
    for (size_t i = 0; i < report->count; i++) {
        const besra_detection *d = &report->detections[i];
        cli_label_room room;
        cli_text_printf(text, "  %5.3f  [%7.1f %7.1f %7.1f %7.1f]  %s\n", d->score, d->x1, d->y1,
                        d->x2, d->y2, cli_class_label(&f->classes, d->class_id, &room));
    }
}

static void add_corners(cli_text *text, const char *before, const besra_detection *d) {
    cli_add_float(text, before, d->x1), cli_add_float(text, ",", d->y1);
    cli_add_float(text, ",", d->x2), cli_add_float(text, ",", d->y2);
}

static void add_jsonl(cli_formatter *f, const cli_report *report, cli_text *text) {
    cli_add_json_string(text, "{\"source\":", report->source);
    cli_text_printf(text, ",\"frame\":%zu", report->frame);
    if (report->is_video) cli_text_printf(text, ",\"time\":%.6f", report->time);
    if (report->is_live)
        cli_text_printf(text, ",\"received\":%.3f,\"dropped\":%zu", report->received,
                        report->dropped);
    if (report->width)
        cli_text_printf(text, ",\"width\":%u,\"height\":%u", report->width, report->height);
    cli_text_printf(text, ",\"truncated\":%s,\"detections\":[",
                    report->truncated ? "true" : "false");
    for (size_t i = 0; i < report->count; i++) {
        const besra_detection *d = &report->detections[i];
        cli_label_room room;
        cli_add_integer(text, i ? ",{\"class_id\":" : "{\"class_id\":", d->class_id);
        cli_add_json_string(text, ",\"label\":", cli_class_label(&f->classes, d->class_id, &room));
        cli_add_float(text, ",\"score\":", d->score);
        add_corners(text, ",\"box\":[", d);
        if (!report->width) cli_add_integer(text, "],\"index\":", d->index);
        cli_text_add(text, report->width ? "]}" : "}");
    }
    cli_text_add(text, "]}\n");
}

static void add_csv(cli_formatter *f, const cli_report *report, cli_text *text) {
    for (size_t i = 0; i < report->count; i++) {
        const besra_detection *d = &report->detections[i];
        cli_label_room room;
        cli_add_csv_string(text, "", report->source);
        cli_text_printf(text, ",%zu,", report->frame);
        if (report->is_video) cli_text_printf(text, "%.6f", report->time);
        cli_text_printf(text, ",%u,%u,%d", report->width, report->height, d->class_id);
        cli_add_csv_string(text, ",", cli_class_label(&f->classes, d->class_id, &room));
        cli_add_float(text, ",", d->score);
        add_corners(text, ",", d);
        cli_text_add(text, "\n");
    }
}

void cli_coco_box(const besra_detection *d, double box[4]) {
    const double exact[] = {d->x1, d->y1, (double)d->x2 - d->x1, (double)d->y2 - d->y1};
    for (int i = 0; i < 4; i++) box[i] = nearbyint(exact[i] * 1000) / 1000;
}

static void add_coco(cli_formatter *f, const cli_report *report, cli_text *text) {
    for (size_t i = 0; i < report->count; i++) {
        const besra_detection *d = &report->detections[i];
        long long category = f->categories ? f->categories[d->class_id] : d->class_id;
        if (category < 0) continue;
        double box[4];
        cli_coco_box(d, box);
        cli_text_printf(
            text, "%s\n{\"image_id\":%s,\"category_id\":%lld,\"bbox\":[%.3f,%.3f,%.3f,%.3f]",
            f->entries++ ? "," : "", f->image_id, category, box[0], box[1], box[2], box[3]);
        cli_add_float(text, ",\"score\":", d->score);
        cli_text_add(text, "}");
    }
}

typedef struct {
    double x, y, width, height;
} relative_box;

static relative_box relative(const cli_report *report, const besra_detection *d) {
    return (relative_box){
        ((double)d->x1 + d->x2) / 2 / report->width, ((double)d->y1 + d->y2) / 2 / report->height,
        ((double)d->x2 - d->x1) / report->width, ((double)d->y2 - d->y1) / report->height};
}

static void add_darknet(cli_formatter *f, const cli_report *report, cli_text *text) {
    cli_add_integer(
        text, f->entries ? ",\n{\"frame_id\":" : "\n{\"frame_id\":", (long long)f->entries + 1);
    f->entries++;
    cli_add_json_string(text, ", \"filename\":", report->source);
    if (report->is_video)
        cli_text_printf(text, ", \"frame\":%zu, \"time\":%.6f", report->frame, report->time);
    cli_text_add(text, ", \"objects\": [");
    for (size_t i = 0; i < report->count; i++) {
        const besra_detection *d = &report->detections[i];
        relative_box box = relative(report, d);
        cli_label_room room;
        cli_add_integer(text, i ? ",\n  {\"class_id\":" : "\n  {\"class_id\":", d->class_id);
        cli_add_json_string(text, ", \"name\":", cli_class_label(&f->classes, d->class_id, &room));
        cli_text_printf(
            text,
            ", \"relative_coordinates\":{\"center_x\":%f, \"center_y\":%f, \"width\":%f, "
            "\"height\":%f}, \"confidence\":%f}",
            box.x, box.y, box.width, box.height, d->score);
    }
    cli_text_add(text, "]}");
}

void cli_format_yolo_labels(const cli_report *report, cli_text *text) {
    for (size_t i = 0; i < report->count; i++) {
        relative_box box = relative(report, &report->detections[i]);
        cli_text_printf(text, "%d %f %f %f %f\n", report->detections[i].class_id, box.x, box.y,
                        box.width, box.height);
    }
}

static const struct {
    format_writer *add;
    const char *opening, *closing;
} formats[] = {
    [FORMAT_TEXT] = {add_text, "", ""},
    [FORMAT_JSONL] = {add_jsonl, "", ""},
    [FORMAT_CSV] = {add_csv, "source,frame,time,width,height,class_id,label,score,x1,y1,x2,y2\n",
                    ""},
    [FORMAT_COCO] = {add_coco, "[", "\n]\n"},
    [FORMAT_DARKNET] = {add_darknet, "[", "\n]\n"},
};

const char *cli_format_opening(int format) { return formats[format].opening; }

const char *cli_format_closing(int format) { return formats[format].closing; }

void cli_format_report(cli_formatter *formatter, const cli_report *report, cli_text *text) {
    formats[formatter->format].add(formatter, report, text);
}

void cli_format_failure(int format, const char *source, const char *message, cli_text *text) {
    if (format != FORMAT_JSONL) return;
    cli_add_json_string(text, "{\"source\":", source);
    cli_add_json_string(text, ",\"error\":", message);
    cli_text_add(text, "}\n");
}
