/* Writes JSON as a stream, through YAJL. Building a tree for each line costs 4 microseconds a box,
 * which would hold a GPU back. A failure shows when the value ends. */
#ifndef KIT_FORMATS_JSON_WRITER_H
#define KIT_FORMATS_JSON_WRITER_H

#include <besra/besra.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct {
    struct yajl_gen_t *generator;
    bool has_failed;
} kit_json;

/* One object, which the rest fill. The thread must be in the C locale. */
kit_json kit_json_begin(FILE *out);
bool kit_json_end(kit_json *json);

/* `key` is NULL inside an array. */
void kit_json_open_object(kit_json *json, const char *key);
void kit_json_close_object(kit_json *json);
void kit_json_open_array(kit_json *json, const char *key);
void kit_json_close_array(kit_json *json);

/* Any bytes, as BESRA_ESCAPE_JSON has them. NULL is null. */
void kit_json_name(kit_json *json, const char *key, const char *name);
/* A value that is JSON already. */
void kit_json_literal(kit_json *json, const char *key, const char *literal);
void kit_json_integer(kit_json *json, const char *key, int64_t value);
/* It reads back exactly. */
void kit_json_float(kit_json *json, const char *key, float value);
void kit_json_floats(kit_json *json, const char *key, const float *values, size_t count);
/* With so many places after the point. */
void kit_json_fixed(kit_json *json, const char *key, double value, int places);
/* As COCO's compressed RLE, in a picture of that size. */
void kit_json_mask(kit_json *json, const char *key, const besra_mask *mask, uint32_t width,
                   uint32_t height);

#endif
