#include "formats/json_writer.h"

#include <besra/kit/files.h>
#include <besra/kit/record.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_gen.h>

#include "formats/numbers.h"

/* Most pieces are one character of punctuation. */
static void print(void *out, const char *text, size_t size) {
    if (size == 1)
        putc_unlocked(*text, (FILE *)out);
    else
        fwrite_unlocked(text, 1, size, (FILE *)out);
}

/* Nothing more is generated after a failure, so a missing generator is never used. */
#define GENERATE(json, function, ...)                                                              \
    ((json)->has_failed =                                                                          \
         (json)->has_failed || function((json)->generator, ##__VA_ARGS__) != yajl_gen_status_ok)

static void put_string(kit_json *json, const char *text) {
    if (text) GENERATE(json, yajl_gen_string, (const unsigned char *)text, strlen(text));
}

kit_json kit_json_begin(FILE *out) {
    kit_json json = {.generator = yajl_gen_alloc(NULL)};
    json.has_failed =
        !json.generator || !yajl_gen_config(json.generator, yajl_gen_print_callback, print, out);
    kit_json_open_object(&json, NULL);
    return json;
}

bool kit_json_end(kit_json *json) {
    kit_json_close_object(json);
    if (json->generator) yajl_gen_free(json->generator);
    return !json->has_failed;
}

void kit_json_open_object(kit_json *json, const char *key) {
    put_string(json, key);
    GENERATE(json, yajl_gen_map_open);
}

void kit_json_close_object(kit_json *json) { GENERATE(json, yajl_gen_map_close); }

void kit_json_open_array(kit_json *json, const char *key) {
    put_string(json, key);
    GENERATE(json, yajl_gen_array_open);
}

void kit_json_close_array(kit_json *json) { GENERATE(json, yajl_gen_array_close); }

/* YAJL copies a number's text as it is. */
void kit_json_literal(kit_json *json, const char *key, const char *literal) {
    put_string(json, key);
    GENERATE(json, yajl_gen_number, literal, strlen(literal));
}

static bool is_plain(const char *text) {
    while (*text >= ' ' && *text <= '~' && *text != '\\') text++;
    return !*text;
}

void kit_json_name(kit_json *json, const char *key, const char *name) {
    if (!name) {
        kit_json_literal(json, key, "null");
    } else if (is_plain(name)) {
        put_string(json, key);
        put_string(json, name);
    } else {
        char *literal = besra_escape(name, BESRA_ESCAPE_JSON);
        if (literal) kit_json_literal(json, key, literal);
        if (!literal) json->has_failed = true;
        free(literal);
    }
}

void kit_json_integer(kit_json *json, const char *key, int64_t value) {
    put_string(json, key);
    GENERATE(json, yajl_gen_integer, value);
}

void kit_json_float(kit_json *json, const char *key, float value) {
    kit_json_literal(json, key, kit_float_text(value).text);
}

void kit_json_floats(kit_json *json, const char *key, const float *values, size_t count) {
    kit_json_open_array(json, key);
    for (size_t i = 0; i < count; i++) kit_json_float(json, NULL, values[i]);
    kit_json_close_array(json);
}

void kit_json_fixed(kit_json *json, const char *key, double value, int places) {
    char text[DBL_MAX_10_EXP + 32] = "null";
    if (isfinite(value)) snprintf(text, sizeof text, "%.*f", places, value);
    kit_json_literal(json, key, text);
}

void kit_json_mask(kit_json *json, const char *key, const besra_mask *mask, uint32_t width,
                   uint32_t height) {
    char *counts;
    if (besra_mask_encode(mask, width, height, &counts, NULL) != BESRA_OK) json->has_failed = true;
    kit_json_open_object(json, key);
    kit_json_open_array(json, "size");
    kit_json_integer(json, NULL, height);
    kit_json_integer(json, NULL, width);
    kit_json_close_array(json);
    kit_json_name(json, "counts", counts);
    kit_json_close_object(json);
    free(counts);
}
