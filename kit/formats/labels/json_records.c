#include "formats/labels/json_records.h"

#include <errno.h>
#include <stdlib.h>
#include <yajl/yajl_parse.h>

#include "base/array.h"
#include "base/escape.h"
#include "base/observer.h"
#include "base/portable.h"
#include "base/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define MAX_EXACT_INTEGER 0x1p53

enum { CHUNK_BYTES = 1 << 20, MAX_NUMBER_BYTES = 64, MAX_SKIPPED_DEPTH = 200, NO_FIELD = -1 };

/* The memory behind a field's value, which is kept from one object to the next. */
typedef struct {
    char *text;
    double *numbers;
    size_t *list_ends;
} field_memory;

/* An object that is being read. */
typedef struct {
    const kit_json_record *record;
    kit_json_value values[KIT_JSON_MAX_FIELDS];
    field_memory memory[KIT_JSON_MAX_FIELDS];
    int field;      /* Whose value comes next. */
    int list_depth; /* Of the lists that have begun in that value. */
    size_t list_length;
} open_object;

typedef struct {
    const kit_json_layout *layout;
    void *context;
    bool is_in_outer_list;
    open_object objects[3];
    int depth;         /* How many objects are open. */
    int skipped_depth; /* Of brackets inside a value that is being passed over. */
    besra_status status;
    besra_error *error;
} json_reader;

static open_object *innermost(json_reader *r) { return &r->objects[r->depth - 1]; }

static const kit_json_field *current_field(json_reader *r) {
    return &innermost(r)->record->fields[innermost(r)->field];
}

static bool is_skipping(json_reader *r) {
    return r->skipped_depth > 0 || (r->depth > 0 && innermost(r)->field == NO_FIELD);
}

/* YAJL goes on while its callbacks return non-zero. */
static int proceed_if(json_reader *r, besra_status status) {
    r->status = status;
    return status == BESRA_OK;
}

static besra_status refuse(json_reader *r, const char *found) {
    static const char *const expected[] = {
        [KIT_JSON_TEXT] = "a string",
        [KIT_JSON_NUMBER] = "a finite number",
        [KIT_JSON_INTEGER] = "an integer",
        [KIT_JSON_ID] = "an integer or a string",
        [KIT_JSON_BOX] = "a list of 4 finite numbers",
        [KIT_JSON_NUMBERS] = "a list of finite numbers",
        [KIT_JSON_COUNTS] = "a string, or a list of numbers",
        [KIT_JSON_MASK] = "a list of polygons, or RLE",
        [KIT_JSON_RECORDS] = "a list of objects",
    };
    if (r->depth == 0)
        return BESRA_FAIL(r->error, BESRA_ERR_MALFORMED, "found %s; expected %s", found,
                          r->layout->description);
    const kit_json_field *field = current_field(r);
    return BESRA_FAIL(r->error, BESRA_ERR_MALFORMED, "found %s in \"%s\"; expected %s", found,
                      field->key, expected[field->type]);
}

static bool parse_number(const char *text, double *number) {
    const char *end = besra_text_number(text, number);
    return end && !*end;
}

static bool parse_integer(const char *text, int64_t *integer) {
    char *end;
    errno = 0;
    *integer = strtoll(text, &end, 10); /* A double would lose the last digits of a long id. */
    if (end > text && !*end && !errno) return true;
    double number;
    if (!parse_number(text, &number) || number != floor(number) || fabs(number) > MAX_EXACT_INTEGER)
        return false;
    *integer = (int64_t)number;
    return true;
}

static besra_status keep_text(json_reader *r, const char *text, size_t length) {
    open_object *object = innermost(r);
    if (memchr(text, '\0', length)) return refuse(r, "a NUL");
    char *copy = realloc(object->memory[object->field].text, length + 1);
    if (!copy) return BESRA_OUT_OF_MEMORY(r->error);
    memcpy(copy, text, length);
    copy[length] = '\0';
    object->memory[object->field].text = copy;
    object->values[object->field].text = besra_unescape_name(copy);
    return BESRA_OK;
}

static bool holds_numbers(kit_json_type type) {
    return type == KIT_JSON_NUMBERS || type == KIT_JSON_COUNTS || type == KIT_JSON_MASK;
}

static besra_status append_number(json_reader *r, double number) {
    open_object *object = innermost(r);
    kit_json_value *value = &object->values[object->field];
    field_memory *memory = &object->memory[object->field];
    BESRA_TRY(KIT_APPEND(memory->numbers, value->count, number, r->error));
    value->numbers = memory->numbers;
    return BESRA_OK;
}

static besra_status end_numbers(json_reader *r) {
    open_object *object = innermost(r);
    kit_json_value *value = &object->values[object->field];
    field_memory *memory = &object->memory[object->field];
    size_t start = value->list_count ? value->list_ends[value->list_count - 1] : 0;
    if (value->count == start) return BESRA_OK;
    BESRA_TRY(KIT_APPEND(memory->list_ends, value->list_count, value->count, r->error));
    value->list_ends = memory->list_ends;
    return BESRA_OK;
}

static besra_status keep_number(json_reader *r, const char *text, size_t length) {
    open_object *object = innermost(r);
    kit_json_value *value = &object->values[object->field];
    kit_json_type type = current_field(r)->type;
    char digits[MAX_NUMBER_BYTES];
    size_t kept = BESRA_MIN(length, sizeof digits - 1);
    memcpy(digits, text, kept);
    digits[kept] = '\0';
    bool is_valid = false;
    if (type == KIT_JSON_NUMBER) is_valid = parse_number(digits, &value->number);
    if (type == KIT_JSON_INTEGER || type == KIT_JSON_ID)
        is_valid = parse_integer(digits, &value->integer);
    if (type == KIT_JSON_BOX && object->list_depth)
        is_valid = parse_number(digits, &value->box[object->list_length++ % 4]);
    bool is_listed = holds_numbers(type) && object->list_depth;
    if (is_listed) is_valid = parse_number(digits, &value->number);
    if (!is_valid || kept != length) return refuse(r, digits);
    return is_listed ? append_number(r, value->number) : BESRA_OK;
}

static besra_status take_scalar(json_reader *r, const char *text, size_t length, bool is_string) {
    if (is_skipping(r)) return BESRA_OK;
    if (r->depth == 0) return refuse(r, is_string ? "a string" : "a number");
    kit_json_type type = current_field(r)->type;
    innermost(r)->values[innermost(r)->field].is_present = true;
    bool may_be_text =
        type == KIT_JSON_ID || (type == KIT_JSON_COUNTS && !innermost(r)->list_depth);
    if (type == KIT_JSON_TEXT || (may_be_text && is_string)) return keep_text(r, text, length);
    return keep_number(r, text, length);
}

static int on_null(void *reader) {
    json_reader *r = reader;
    if (is_skipping(r) || (r->depth > 0 && !innermost(r)->list_depth)) return true;
    return proceed_if(r, refuse(r, "null"));
}

static int on_boolean(void *reader, int value) {
    return proceed_if(reader, take_scalar(reader, value ? "1" : "0", 1, false));
}

static int on_number(void *reader, const char *text, size_t length) {
    return proceed_if(reader, take_scalar(reader, text, length, false));
}

static int on_string(void *reader, const unsigned char *text, size_t length) {
    return proceed_if(reader, take_scalar(reader, (const char *)text, length, true));
}

static int on_key(void *reader, const unsigned char *key, size_t length) {
    json_reader *r = reader;
    if (r->skipped_depth > 0) return true;
    open_object *object = innermost(r);
    const kit_json_field *fields = object->record->fields;
    object->field = NO_FIELD;
    for (int i = 0; i < KIT_JSON_MAX_FIELDS && fields[i].key; i++) {
        if (strlen(fields[i].key) != length || memcmp(fields[i].key, key, length) != 0) continue;
        object->field = i;
        break;
    }
    return true;
}

static int skip_deeper(json_reader *r) {
    if (++r->skipped_depth <= MAX_SKIPPED_DEPTH) return true;
    return proceed_if(r, BESRA_FAIL(r->error, BESRA_ERR_MALFORMED,
                                    "values are nested more than %d deep", MAX_SKIPPED_DEPTH));
}

static const kit_json_record *expected_record(json_reader *r) {
    if (r->depth == 0) return r->is_in_outer_list ? r->layout->in_list : r->layout->alone;
    bool stands_alone = current_field(r)->type == KIT_JSON_MASK;
    return stands_alone == !innermost(r)->list_depth ? current_field(r)->items : NULL;
}

static int on_object_start(void *reader) {
    json_reader *r = reader;
    if (is_skipping(r)) return skip_deeper(r);
    const kit_json_record *record = expected_record(r);
    if (!record) return proceed_if(r, refuse(r, "an object"));
    open_object *object = &r->objects[r->depth];
    if (r->depth > 0 && current_field(r)->type == KIT_JSON_MASK)
        innermost(r)->values[innermost(r)->field] =
            (kit_json_value){.is_present = true, .members = object->values};
    r->depth++;
    object->record = record;
    object->field = NO_FIELD;
    memset(object->values, 0, sizeof object->values);
    return true;
}

static besra_status take_record(json_reader *r, const open_object *object) {
    const kit_json_record *record = object->record;
    for (int i = 0; i < KIT_JSON_MAX_FIELDS; i++)
        if (record->fields[i].is_required && !object->values[i].is_present)
            return BESRA_FAIL(r->error, BESRA_ERR_MALFORMED, "%s has no \"%s\"; expected %s",
                              record->name, record->fields[i].key, r->layout->description);
    return record->take ? record->take(r->context, object->values, r->error) : BESRA_OK;
}

static int on_object_end(void *reader) {
    json_reader *r = reader;
    if (r->skipped_depth == 0) return proceed_if(r, take_record(r, &r->objects[--r->depth]));
    r->skipped_depth--;
    return true;
}

static int on_list_start(void *reader) {
    json_reader *r = reader;
    if (is_skipping(r)) return skip_deeper(r);
    if (r->depth == 0) {
        if (r->is_in_outer_list || !r->layout->in_list) return proceed_if(r, refuse(r, "a list"));
        r->is_in_outer_list = true;
        return true;
    }
    open_object *object = innermost(r);
    kit_json_type type = current_field(r)->type;
    int most_lists = holds_numbers(type) ? 2 : type == KIT_JSON_BOX || type == KIT_JSON_RECORDS;
    if (object->list_depth == most_lists) return proceed_if(r, refuse(r, "a list"));
    object->list_depth++;
    object->list_length = 0;
    object->values[object->field].is_present = true;
    return true;
}

static int on_list_end(void *reader) {
    json_reader *r = reader;
    if (r->skipped_depth > 0) {
        r->skipped_depth--;
        return true;
    }
    if (r->depth == 0) {
        r->is_in_outer_list = false;
        return true;
    }
    open_object *object = innermost(r);
    object->list_depth--;
    if (holds_numbers(current_field(r)->type)) return proceed_if(r, end_numbers(r));
    if (current_field(r)->type != KIT_JSON_BOX || object->list_length == 4) return true;
    return proceed_if(r, BESRA_FAIL(r->error, BESRA_ERR_MALFORMED,
                                    "\"%s\" has %zu numbers; expected 4", current_field(r)->key,
                                    object->list_length));
}

static const yajl_callbacks callbacks = {
    .yajl_null = on_null,
    .yajl_boolean = on_boolean,
    .yajl_number = on_number,
    .yajl_string = on_string,
    .yajl_start_map = on_object_start,
    .yajl_map_key = on_key,
    .yajl_end_map = on_object_end,
    .yajl_start_array = on_list_start,
    .yajl_end_array = on_list_end,
};

static besra_status locate_fault(json_reader *r, const char *path, besra_bytes file, size_t at) {
    if (r->status == BESRA_ERR_MEMORY) return r->status;
    /* A file in another encoding breaks the syntax, which is not what its user needs to hear. */
    BESRA_TRY(besra_text_check(file, path, r->error));
    size_t line = 1;
    for (size_t i = 0; i + 1 < at; i++) line += file.data[i] == '\n';
    besra_error_prefix(r->error, "%s line %zu (byte %zu)", path, line, at);
    return r->status;
}

static besra_status describe_syntax_error(yajl_handle parser, besra_error *error) {
    unsigned char *message = yajl_get_error(parser, false, NULL, 0);
    if (!message) return BESRA_OUT_OF_MEMORY(error);
    const char *text = (const char *)message;
    besra_error_write(error, "is not valid JSON (%.*s)", (int)strcspn(text, "\n"), text);
    yajl_free_error(parser, message);
    return BESRA_ERR_MALFORMED;
}

static besra_status parse(json_reader *r, yajl_handle parser, const char *path, besra_bytes file,
                          const besra_observer *observer) {
    size_t mark = strlen(BYTE_ORDER_MARK);
    bool has_mark = file.size >= mark && memcmp(file.data, BYTE_ORDER_MARK, mark) == 0;
    for (size_t at = has_mark ? mark : 0; at < file.size; at += CHUNK_BYTES) {
        BESRA_TRY(kit_check_cancelled(observer, r->error));
        size_t size = BESRA_MIN(file.size - at, CHUNK_BYTES);
        yajl_status outcome = yajl_parse(parser, file.data + at, size);
        if (outcome == yajl_status_ok) continue;
        if (outcome == yajl_status_error) r->status = describe_syntax_error(parser, r->error);
        return locate_fault(r, path, file, at + yajl_get_bytes_consumed(parser));
    }
    if (yajl_complete_parse(parser) == yajl_status_ok && r->depth == 0 && !r->is_in_outer_list)
        return BESRA_OK;
    r->status = BESRA_FAIL(r->error, BESRA_ERR_MALFORMED,
                           "the file ends; expected %s. Is it complete?", r->layout->description);
    return locate_fault(r, path, file, file.size);
}

besra_status kit_json_read(const char *path, const kit_json_layout *layout, void *context,
                           const besra_observer *observer, besra_error *error) {
    besra_bytes file;
    BESRA_TRY(besra_file_load(path, &file, error));
    json_reader reader = {.layout = layout, .context = context, .error = error};
    yajl_handle parser = yajl_alloc(&callbacks, NULL, &reader);
    yajl_config(parser, yajl_allow_multiple_values, true);
    besra_status status = parse(&reader, parser, path, file, observer);
    yajl_free(parser);
    for (size_t i = 0; i < BESRA_COUNT(reader.objects); i++) {
        for (int field = 0; field < KIT_JSON_MAX_FIELDS; field++) {
            const field_memory *memory = &reader.objects[i].memory[field];
            free(memory->text);
            free(memory->numbers);
            free(memory->list_ends);
        }
    }
    besra_file_unload(&file);
    return status;
}
