/* The calibration file. docs/int8.md gives its form. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/replace.h"
#include "base/text.h"
#include "int8/calibration.h"

enum { VERSION = 2, HASH_DIGITS = 16 };
#define FIRST_WORD "besra-calibration"
#define LEAST_SCALE 1e-18
#define MOST_SCALE 1e18

/* A layer's first word. Its index has a bit for each scheme in which the layer is INT8. */
static const char *const layer_kinds[] = {"float", "gpu", "cpu", "int8"};

/* As one word: what would end it is written %XX, as in a URL. */
static void write_name(FILE *file, const char *name) {
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        if (*at <= ' ' || *at == '%' || *at > '~')
            fprintf(file, "%%%02X", *at);
        else
            fputc(*at, file);
    }
    if (!*name) fputs("%00", file);
}

static char *read_name(char *word) {
    char *to = word;
    for (const char *at = word; *at; to++) {
        if (*at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            const char digits[] = {at[1], at[2], '\0'};
            *to = (char)strtol(digits, NULL, 16);
            at += 3;
        } else {
            *to = *at++;
        }
    }
    *to = '\0';
    return word;
}

typedef struct {
    const besra_calibration *calibration;
    const besra_calibration_info *measured;
} file_content;

static void write_layer(FILE *file, const besra_int8_layer *layer) {
    int kind = 0;
    for (int scheme = 0; scheme < BESRA_SCHEME_COUNT; scheme++)
        kind |= layer->is_int8[scheme] << scheme;
    fprintf(file, "%s %s ", layer_kinds[kind],
            besra_text_of_float(layer->input[BESRA_SYMMETRIC].scale).text);
    write_name(file, layer->name);
    besra_quantisation general = layer->input[BESRA_GENERAL];
    fprintf(file, " %s %d\n", besra_text_of_float(general.scale).text, (int)general.zero_point);
}

static void write_lines(FILE *file, const void *content) {
    const besra_calibration *c = ((const file_content *)content)->calibration;
    const besra_calibration_info *measured = ((const file_content *)content)->measured;
    fprintf(file, FIRST_WORD " %d\nmodel ", VERSION);
    write_name(file, c->model_name);
    fprintf(file, "\nweights %016" PRIx64 "\npixels %s\n", c->weights_hash, c->pixels);
    fprintf(file,
            "# %.0f%% agreement with FP32 on %u pictures, with %.0f%% of the multiplies in INT8\n",
            floor(100 * measured->agreement), measured->held_out_count,
            floor(100 * measured->int8_share));
    for (int i = 0; i < c->layer_count; i++) write_layer(file, &c->layers[i]);
    fputs("end\n", file);
}

char *besra_calibration_text(const besra_calibration *calibration,
                             const besra_calibration_info *measured) {
    char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    if (!file) return NULL;
    write_lines(file, &(file_content){.calibration = calibration, .measured = measured});
    bool is_complete = !ferror(file);
    if (fclose(file) == 0 && is_complete) return text;
    free(text);
    return NULL;
}

static bool is_calibration(const char *path) {
    enum { BYTE_ORDER_MARK_BYTES = 3 };
    size_t length = strlen(FIRST_WORD);
    besra_bytes start;
    if (besra_file_load_start(path, BYTE_ORDER_MARK_BYTES + length, &start, NULL) != BESRA_OK)
        return false;
    bool has_word = memmem(start.data, start.size, FIRST_WORD, length) != NULL;
    besra_file_unload(&start);
    return has_word;
}

besra_status besra_calibration_check_output(const char *path, besra_error *error) {
    struct stat old;
    if (lstat(path, &old) != 0) return BESRA_OK;
    if (S_ISREG(old.st_mode) && (old.st_size == 0 || is_calibration(path))) return BESRA_OK;
    return BESRA_FAIL(
        error, BESRA_ERR_IO,
        "%s: exists, and is not a calibration file; choose another name, or remove it", path);
}

besra_status besra_calibration_write(const char *path, const besra_calibration *calibration,
                                     const besra_calibration_info *measured, besra_error *error) {
    BESRA_TRY(besra_calibration_check_output(path, error));
    file_content content = {.calibration = calibration, .measured = measured};
    if (besra_file_replace(path, write_lines, &content)) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_IO, "%s: cannot be written: %s", path, strerror(errno));
}

/* Ends the first word, and returns the rest. */
static char *split_word(char *line) {
    char *rest = line + strcspn(line, " \t");
    if (*rest) *rest++ = '\0';
    return besra_text_trim(rest);
}

static bool read_number(const char *word, double least, double most, double *number) {
    const char *end = besra_text_number(word, number);
    return end && !*end && *number >= least && *number <= most;
}

/* Returns what the line should have been, or NULL. */
static const char *read_layer(besra_calibration *c, int kind, char *rest) {
    besra_int8_layer layer = {0};
    char *name = split_word(rest);
    double scale, zero_point = 0;
    if (!read_number(rest, LEAST_SCALE, MOST_SCALE, &scale))
        return "a scale above 0, and then the layer's name";
    layer.input[BESRA_SYMMETRIC].scale = (float)scale;
    if (!c->is_only_symmetric) {
        rest = split_word(name);
        const char *last = split_word(rest);
        if (!read_number(rest, LEAST_SCALE, MOST_SCALE, &scale) ||
            !read_number(last, INT8_MIN, INT8_MAX, &zero_point) || zero_point != rint(zero_point))
            return "after the layer's name, a scale above 0 and a zero point from -128 to 127";
    }
    layer.input[BESRA_GENERAL] =
        (besra_quantisation){.scale = (float)scale, .zero_point = (int32_t)zero_point};
    layer.name = read_name(name);
    for (int scheme = 0; scheme < BESRA_SCHEME_COUNT; scheme++)
        layer.is_int8[scheme] = kind >> scheme & 1;
    c->layers[c->layer_count++] = layer;
    return NULL;
}

typedef struct {
    besra_calibration *calibration;
    bool has_hash, has_end;
} reader;

/* Returns what the line should have been, or NULL. */
static const char *read_line(reader *r, const char *key, char *rest) {
    enum { MODEL, WEIGHTS, PIXELS, END };
    besra_calibration *c = r->calibration;
    if (r->has_end) return "nothing after `end`";
    for (int kind = 0; kind < (int)BESRA_COUNT(layer_kinds); kind++)
        if (strcmp(key, layer_kinds[kind]) == 0) return read_layer(c, kind, rest);
    switch (besra_text_choice(key, "model|weights|pixels|end")) {
    case MODEL: c->model_name = read_name(rest); return NULL;
    case WEIGHTS:
        if (strlen(rest) != HASH_DIGITS || strspn(rest, "0123456789abcdefABCDEF") != HASH_DIGITS)
            return "16 hexadecimal digits after `weights`";
        c->weights_hash = strtoull(rest, NULL, 16);
        r->has_hash = true;
        return NULL;
    case PIXELS: c->pixels = rest; return NULL;
    case END: r->has_end = true; return NULL;
    default: return "model, weights, pixels, int8, cpu, gpu, float or end";
    }
}

static const char *missing_line(const reader *r) {
    if (!r->has_end) return "end";
    if (!r->has_hash) return "weights";
    if (!r->calibration->pixels) return "pixels";
    return r->calibration->model_name ? NULL : "model";
}

static besra_status read_version(besra_calibration *c, char *line, besra_error *error) {
    const char *path = c->path;
    const char *version = split_word(line);
    if (strcmp(line, FIRST_WORD) != 0)
        return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                          "%s: begins with `%.40s`; expected `" FIRST_WORD
                          "`. Make the file with `besra calibrate`",
                          path, line);
    c->is_only_symmetric = strcmp(version, "1") == 0;
    if (c->is_only_symmetric || strcmp(version, "2") == 0) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                      "%s: is of version `%.20s`; expected at most %d. Use a later Besra, or run "
                      "`besra calibrate` again",
                      path, version, VERSION);
}

besra_status besra_calibration_parse(char *text, besra_calibration *c, besra_error *error) {
    size_t line_count = 1;
    for (const char *at = text; *at; at++) line_count += *at == '\n';
    c->layers = BESRA_NEW(&c->region, besra_int8_layer, line_count);
    if (!c->layers) return BESRA_OUT_OF_MEMORY(error);
    reader r = {.calibration = c};
    bool has_version = false;
    int number = 1;
    for (char *line; (line = besra_text_next_line(&text)); number++) {
        line = besra_text_trim(line);
        if (!*line || *line == '#') continue;
        if (!has_version) {
            BESRA_TRY(read_version(c, line, error));
            has_version = true;
            continue;
        }
        char *rest = split_word(line);
        const char *expected = read_line(&r, line, rest);
        if (expected)
            return BESRA_FAIL(
                error, BESRA_ERR_MALFORMED,
                "%s, line %d: has `%.40s %.40s`; expected %s. Run `besra calibrate` again", c->path,
                number, line, rest, expected);
    }
    const char *missing = missing_line(&r);
    if (!missing) return BESRA_OK;
    return BESRA_FAIL(error, BESRA_ERR_MALFORMED,
                      "%s: has no `%s` line; is it complete? Run `besra calibrate` again", c->path,
                      missing);
}

besra_status besra_calibration_read(const char *path, besra_calibration *c, besra_error *error) {
    *c = (besra_calibration){.path = path};
    char *text;
    BESRA_TRY(besra_text_read(&c->region, path, &text, error));
    return besra_calibration_parse(text, c, error);
}
