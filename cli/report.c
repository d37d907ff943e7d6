#include "cli/report.h"

#include "cli/options.h"
#include "cli/output/formats.h"
#include "cli/output/values.h"

void cli_print_json_string(const char *string) {
    cli_text text = {0};
    cli_add_json_string(&text, "", string);
    fputs(text.data, stdout);
    free(text.data);
}

void cli_print_report(int format, const cli_classes *classes, const cli_report *report) {
    cli_text text = {0};
    cli_format_report(&(cli_formatter){format, *classes}, report, &text);
    fputs(text.data, stdout);
    free(text.data);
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
