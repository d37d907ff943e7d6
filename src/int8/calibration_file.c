/* The calibration file. docs/int8.md gives its form. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "int8/calibration.h"

enum { VERSION = 1 };
#define FIRST_WORD "besra-calibration"

/* As one word: what would end it is written %XX, as in a URL. */
static void write_name(FILE *file, const char *name) {
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        fprintf(file, *at <= ' ' || *at == '%' || *at > '~' ? "%%%02X" : "%c", *at);
    fputc('\n', file);
}

static char *read_name(char *word) {
    char *to = word;
    for (const char *at = word; *at; at++) {
        bool is_escape =
            *at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        *to++ = (char)(is_escape ? strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at);
        if (is_escape) at += 2;
    }
    *to = '\0';
    return word;
}

static void write_lines(FILE *file, const besra_calibration *c,
                        const besra_calibration_info *measured) {
    fprintf(file, FIRST_WORD " %d\nmodel ", VERSION);
    write_name(file, c->model_name);
    fprintf(file, "weights %016" PRIx64 "\npixels %s\n", c->weights_hash, c->pixels);
    fprintf(file,
            "# %.0f%% agreement with FP32 on %u pictures, with %.0f%% of the multiplies in INT8\n",
            floor(100 * measured->agreement), measured->held_out_count,
            floor(100 * measured->int8_share));
    for (const besra_int8_layer *layer = c->layers; layer < c->layers + c->layer_count; layer++) {
        fprintf(file, "%s %s ", layer->is_int8 ? "int8" : "float",
                besra_text_of_float(layer->scale).text);
        write_name(file, layer->name);
    }
    fputs("end\n", file);
}

besra_status besra_calibration_write(const char *path, const besra_calibration *calibration,
                                     const besra_calibration_info *measured, besra_error *error) {
    char draft[PATH_MAX + 32];
    snprintf(draft, sizeof draft, "%s.%ld.part", path, (long)getpid());
    FILE *file = fopen(draft, "wxe");
    if (file) {
        write_lines(file, calibration, measured);
        bool is_whole = fflush(file) == 0 && !ferror(file) && fsync(fileno(file)) == 0;
        if (fclose(file) == 0 && is_whole && rename(draft, path) == 0) return BESRA_OK;
    }
    int cause = errno;
    if (file) unlink(draft);
    return BESRA_FAIL(error, BESRA_ERR_IO, "%s: cannot be written: %s", path, strerror(cause));
}

/* Ends the first word, and returns the rest. */
static char *split_word(char *line) {
    char *rest = line + strcspn(line, " \t");
    if (*rest) *rest++ = '\0';
    return besra_text_trim(rest);
}

static bool read_layer(bool is_int8, char *rest, besra_int8_layer *layer) {
    char *name = split_word(rest);
    double scale;
    const char *end = besra_text_number(rest, &scale);
    if (!end || *end || scale < 1e-18 || scale > 1e18) return false;
    *layer = (besra_int8_layer){.name = read_name(name), .scale = (float)scale, .is_int8 = is_int8};
    return true;
}

/* Returns what the line should have been, or NULL. */
static const char *read_line(besra_calibration *c, const char *key, char *rest, bool *has_hash) {
    switch (besra_text_choice(key, "model|weights|pixels|int8|float")) {
    case 0: c->model_name = read_name(rest); return NULL;
    case 1:
        c->weights_hash = strtoull(rest, NULL, 16);
        *has_hash = strlen(rest) == 16 && strspn(rest, "0123456789abcdefABCDEF") == 16;
        return *has_hash ? NULL : "16 hexadecimal digits after `weights`";
    case 2: c->pixels = rest; return NULL;
    case 3:
    case 4:
        return read_layer(*key == 'i', rest, &c->layers[c->layer_count++])
                   ? NULL
                   : "a scale above 0, and then the layer's name";
    default: return "model, weights, pixels, int8, float or end";
    }
}

static besra_status check_version(const char *path, char *line, besra_error *error) {
    const char *version = split_word(line);
    if (strcmp(line, FIRST_WORD) != 0)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: begins with `%.40s`; expected `" FIRST_WORD
                          "`. Make the file with `besra calibrate`",
                          path, line);
    if (strcmp(version, "1") == 0) return BESRA_OK;
    return BESRA_FAIL(
        error, BESRA_ERR_UNSUPPORTED,
        "%s: is of version `%.20s`; expected %d. Use a later Besra, or run `besra calibrate` again",
        path, version, VERSION);
}

besra_status besra_calibration_read(const char *path, besra_calibration *c, besra_error *error) {
    *c = (besra_calibration){.path = path};
    char *text;
    BESRA_TRY(besra_text_read(&c->region, path, &text, error));
    size_t most = 1;
    for (const char *at = text; *at; at++) most += *at == '\n';
    if (!(c->layers = BESRA_NEW(&c->region, besra_int8_layer, most)))
        return BESRA_OUT_OF_MEMORY(error);
    bool has_version = false, has_hash = false, has_end = false;
    int number = 1;
    for (char *line; (line = besra_text_next_line(&text)); number++) {
        if (!*(line = besra_text_trim(line)) || *line == '#') continue;
        if (!has_version) {
            BESRA_TRY(check_version(path, line, error));
            has_version = true;
            continue;
        }
        char *rest = split_word(line);
        const char *expected = has_end                    ? "nothing after `end`"
                               : strcmp(line, "end") == 0 ? NULL
                                                          : read_line(c, line, rest, &has_hash);
        if (expected)
            return BESRA_FAIL(
                error, BESRA_ERR_MALFORMED,
                "%s, line %d: has `%.40s %.40s`; expected %s. Run `besra calibrate` again", path,
                number, line, rest, expected);
        has_end = strcmp(line, "end") == 0;
    }
    if (has_end && has_hash && c->model_name && c->pixels) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "%s: has no `%s` line; is it complete? Run `besra calibrate` again", path,
                      !has_end    ? "end"
                      : !has_hash ? "weights"
                      : c->pixels ? "model"
                                  : "pixels");
}
