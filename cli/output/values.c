#include "cli/output/values.h"

#include <endian.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>

#include "media/utf8.h"

void cli_text_integer(cli_text *text, long long value) {
    char room[24], *end = room + sizeof room, *at = end;
    unsigned long long rest = value < 0 ? 0 - (unsigned long long)value : (unsigned long long)value;
    do *--at = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0) *--at = '-';
    cli_text_append(text, at, (size_t)(end - at));
}

/* Eight characters, by splitting the halves, then the quarters, of one word side by side. */
static void put_eight_digits(char *to, uint32_t value) {
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t hundreds = (fours * 10486 >> 20) & 0x7f0000007f;
    uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
    uint64_t tens = (twos * 103 >> 10) & 0x000f000f000f000f;
    uint64_t characters = htole64((tens | (twos - 10 * tens) << 8) + 0x3030303030303030);
    memcpy(to, &characters, sizeof characters);
}

/* digits / 10^places, with 1 to 12 places. */
static void add_decimal(cli_text *text, uint32_t digits, size_t whole, size_t places) {
    enum { WIDTH = 16 };
    char all[2 * WIDTH] = {0}, *to = cli_text_reserve(text, sizeof all);
    put_eight_digits(all, digits / 100000000), put_eight_digits(all + 8, digits % 100000000);
    memcpy(to, all + WIDTH - places - whole, WIDTH);
    to[whole] = '.';
    memcpy(to + whole + 1, all + WIDTH - places, WIDTH);
    char *end = to + whole + 1 + places;
    while (end[-1] == '0') end--;
    end -= end[-1] == '.';
    *end = '\0';
    text->size += (size_t)(end - to);
}

/* printf would hold a GPU's results back. In this range, a float times the power is exact. */
static bool add_usual_float(cli_text *text, float value) {
    static const double powers[] = {1,   1e1, 1e2, 1e3,  1e4,  1e5, 1e6,
                                    1e7, 1e8, 1e9, 1e10, 1e11, 1e12};
    double size = fabsf(value), digits[3];
    if (!(size == 0 || (size >= 1e-4 && size < 1e6))) return false;
    size_t places = 0;
    for (size_t i = 0; i < 10; i++) places += size * powers[i] < 1e6;
    bool is_enough[3];
    for (size_t i = 0; i < 3; i++) {
        digits[i] = size * powers[places + i] + 0x1p52 - 0x1p52; /* Rounded to nearest. */
        is_enough[i] = (float)(digits[i] / powers[places + i]) == size;
    }
    size_t extra = (size_t)!is_enough[0] * (1 + !is_enough[1]); /* Nine digits always are. */
    if (signbit(value)) cli_text_add(text, "-");
    add_decimal(text, (uint32_t)digits[extra], places < 7 ? 7 - places : 1, places + extra);
    return true;
}

void cli_text_float(cli_text *text, float value) {
    if (add_usual_float(text, value)) return;
    char number[32] = "null";
    for (int digits = 7; isfinite(value) && digits <= 9; digits++) {
        snprintf(number, sizeof number, "%.*g", digits, value);
        if (strtof(number, NULL) == value) break;
    }
    cli_text_add(text, number);
}

void cli_text_json_string(cli_text *text, const char *string) {
    cli_text_add(text, "\"");
    while (*string) {
        const char *start = string;
        while (*string >= ' ' && *string <= '~' && *string != '"' && *string != '\\') string++;
        cli_text_append(text, start, (size_t)(string - start));
        if (!*(start = string)) break;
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

void cli_text_csv_string(cli_text *text, const char *string) {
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
