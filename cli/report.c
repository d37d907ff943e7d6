#include "cli/report.h"

#include <math.h>
#include <stdlib.h>

#include "cli/options.h"
#include "media/utf8.h"

void cli_print_json_string(const char *text) {
    putchar('"');
    while (*text) {
        const char *start = text;
        uint32_t character = media_utf8_next(&text);
        if (character == '"' || character == '\\')
            printf("\\%c", (char)character);
        else if (character < ' ' || character == MEDIA_REPLACEMENT_CHARACTER)
            printf("\\u%04x", character);
        else
            fwrite(start, 1, (size_t)(text - start), stdout);
    }
    putchar('"');
}

/* With as few digits as give the same float back. */
static void print_number(const char *before, float value) {
    char text[32] = "null";
    for (int digits = 7; isfinite(value) && digits <= 9; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtof(text, NULL) == value) break;
    }
    printf("%s%s", before, text);
}

static void print_json(const cli_classes *classes, const cli_report *report) {
    printf("{\"source\":");
    cli_print_json_string(report->source);
    printf(",\"frame\":%zu", report->frame);
    if (report->width) printf(",\"width\":%u,\"height\":%u", report->width, report->height);
    printf(",\"truncated\":%s,\"detections\":[", report->truncated ? "true" : "false");
    for (size_t i = 0; i < report->count; i++) {
        const besra_detection *d = &report->detections[i];
        cli_label_room room;
        printf("%s{\"class_id\":%d,\"label\":", i ? "," : "", d->class_id);
        cli_print_json_string(cli_class_label(classes, d->class_id, &room));
        print_number(",\"score\":", d->score);
        print_number(",\"box\":[", d->x1);
        print_number(",", d->y1);
        print_number(",", d->x2);
        print_number(",", d->y2);
        putchar(']');
        if (!report->width) printf(",\"index\":%d", d->index);
        putchar('}');
    }
    puts("]}");
}

static void print_text(const cli_classes *classes, const cli_report *report) {
    if (report->width)
        printf("%s (%u x %u): ", report->source, report->width, report->height);
    else
        printf("image %zu: ", report->frame);
    printf("%zu object%s%s\n", report->count, report->count == 1 ? "" : "s",
           report->truncated ? ", and more that a limit left out (--max-det 0 lifts it)" : "");
    for (size_t i = 0; i < report->count; i++) {
        const besra_detection *d = &report->detections[i];
        cli_label_room room;
        printf("  %5.3f  [%7.1f %7.1f %7.1f %7.1f]  %s\n", d->score, d->x1, d->y1, d->x2, d->y2,
               cli_class_label(classes, d->class_id, &room));
    }
}

void cli_print_report(int format, const cli_classes *classes, const cli_report *report) {
    (format == FORMAT_JSONL ? print_json : print_text)(classes, report);
    fflush(stdout);
}

void cli_print_failure(int format, const char *source, const char *message) {
    cli_say(EXIT_FAILED, "%s", message);
    if (format != FORMAT_JSONL) return;
    printf("{\"source\":");
    cli_print_json_string(source);
    printf(",\"error\":");
    cli_print_json_string(message);
    puts("}");
}

static int by_value(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

cli_spread cli_spread_of(double *times, size_t count) {
    qsort(times, count, sizeof *times, by_value);
    return (cli_spread){(times[(count - 1) / 2] + times[count / 2]) / 2,
                        times[(count * 99 + 99) / 100 - 1]};
}

void cli_print_timing(cli_spread spread, double images_per_s, const char *device, uint32_t batch,
                      size_t runs) {
    printf("{\"median_ms\":%.5f,\"p99_ms\":%.5f,\"images_per_s\":%.2f,\"device\":\"%s\",\"batch\":%"
           "u,\"runs\":%zu",
           spread.median, spread.p99, images_per_s, device, batch, runs);
}
