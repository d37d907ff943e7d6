#include "cli/output/values.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>

#include "media/utf8.h"

static void add_decimal(cli_text *text, bool is_negative, unsigned long long digits, int places) {
    char room[32], *end = room + sizeof room, *at = end;
    while (places > 0 && digits % 10 == 0) digits /= 10, places--;
    for (int place = 0; digits || place <= places; place++, digits /= 10) {
        if (place == places && places) *--at = '.';
        *--at = (char)('0' + digits % 10);
    }
    if (is_negative) *--at = '-';
    cli_text_append(text, at, (size_t)(end - at));
}

void cli_add_integer(cli_text *text, const char *before, long long value) {
    cli_text_add(text, before);
    add_decimal(text, value < 0,
                value < 0 ? 0 - (unsigned long long)value : (unsigned long long)value, 0);
}

/* printf would hold a GPU's results back. In this range, a float times the power is exact. */
static bool add_usual_float(cli_text *text, float value) {
    static const double powers[] = {1,   1e1, 1e2, 1e3,  1e4,  1e5, 1e6,
                                    1e7, 1e8, 1e9, 1e10, 1e11, 1e12};
    double size = fabsf(value);
    if (!(size == 0 || (size >= 1e-4 && size < 1e6))) return false;
    size_t places = 0;
    while (size != 0 && size * powers[places] < 1e6) places++;
    for (; places < CLI_COUNT(powers); places++) {
        double digits = nearbyint(size * powers[places]);
        if ((float)(digits / powers[places]) != size) continue;
        add_decimal(text, signbit(value), (unsigned long long)digits, (int)places);
        return true;
    }
    return false;
}

void cli_add_float(cli_text *text, const char *before, float value) {
    cli_text_add(text, before);
    if (add_usual_float(text, value)) return;
    char number[32] = "null";
    for (int digits = 7; isfinite(value) && digits <= 9; digits++) {
        snprintf(number, sizeof number, "%.*g", digits, value);
        if (strtof(number, NULL) == value) break;
    }
    cli_text_add(text, number);
}

void cli_add_json_string(cli_text *text, const char *before, const char *string) {
    cli_text_add(text, before);
    cli_text_add(text, "\"");
    while (*string) {
        const char *start = string;
        uint32_t character = media_utf8_next(&string);
        if (character == '"' || character == '\\')
            cli_text_printf(text, "\\%c", (char)character);
        else if (character < ' ' || character == MEDIA_REPLACEMENT_CHARACTER)
            cli_text_printf(text, "\\u%04x", character);
        else
            cli_text_append(text, start, (size_t)(string - start));
    }
    cli_text_add(text, "\"");
}

void cli_add_csv_string(cli_text *text, const char *before, const char *string) {
    cli_text_add(text, before);
    cli_text_add(text, *string && strchr("=+-@\t\r", *string) ? "\"'" : "\"");
    while (*string) {
        const char *start = string;
        uint32_t character = media_utf8_next(&string);
        if (character == '"')
            cli_text_add(text, "\"\"");
        else if (character == MEDIA_REPLACEMENT_CHARACTER)
            cli_text_add(text, "\xef\xbf\xbd");
        else
            cli_text_append(text, start, (size_t)(string - start));
    }
    cli_text_add(text, "\"");
}
