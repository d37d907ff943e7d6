#include "base/json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DEEPEST = 64, MOST_VALUES = 1 << 22 };

typedef struct {
    besra_region *region;
    besra_error *error;
    char *at;
    int line, values;
} reader;

static besra_status expected(const reader *r, const char *what) {
    return BESRA_FAIL(r->error, BESRA_ERR_MALFORMED, "line %d has %s%.*s%s; expected JSON's %s",
                      r->line, *r->at ? "`" : "its end",
                      (int)strnlen(r->at, strcspn(r->at, "\n") < 20 ? strcspn(r->at, "\n") : 20),
                      r->at, *r->at ? "`" : "", what);
}

static bool take(reader *r, const char *word) {
    for (; *r->at && strchr(" \t\r\n", *r->at); r->at++) r->line += *r->at == '\n';
    bool found = strncmp(r->at, word, strlen(word)) == 0;
    if (found) r->at += strlen(word);
    return found;
}

static bool take_code_unit(reader *r, unsigned long *unit) {
    char digits[5] = "";
    if (strncmp(r->at, "\\u", 2) != 0 || strspn(r->at + 2, "0123456789abcdefABCDEF") < 4)
        return false;
    *unit = strtoul(memcpy(digits, r->at + 2, 4), NULL, 16);
    r->at += 6;
    return true;
}

static besra_status read_string(reader *r, const char **out) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    char *to = r->at;
    *out = to;
    while (*r->at != '"') {
        unsigned long code, low;
        if (take_code_unit(r, &code)) {
            if (code >> 10 == 0x36 && take_code_unit(r, &low))
                code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
            to = besra_text_put_character(to, code);
        } else if (*r->at == '\\') {
            const char *letter = r->at[1] ? strchr(letters, r->at[1]) : NULL;
            if (!letter) return expected(r, "escapes");
            *to++ = meanings[letter - letters], r->at += 2;
        } else {
            if (!*r->at || *r->at == '\n') return expected(r, "closing quote");
            *to++ = *r->at++;
        }
    }
    r->at++;
    *to = '\0';
    return BESRA_OK;
}

static besra_status read_value(reader *r, besra_json *value, int depth);

static besra_status read_items(reader *r, besra_json *parent, int depth) {
    bool has_keys = parent->kind == BESRA_JSON_OBJECT;
    if (depth > DEEPEST) return expected(r, "nesting to be at most 64 deep");
    for (const besra_json **link = &parent->first; !take(r, has_keys ? "}" : "]");
         parent->count++) {
        if (parent->count && !take(r, ","))
            return expected(r, has_keys ? "`,` or `}`" : "`,` or `]`");
        if (++r->values > MOST_VALUES) return expected(r, "values to be at most 4 million");
        besra_json *item = BESRA_NEW(r->region, besra_json, 1);
        if (!item) return BESRA_OUT_OF_MEMORY(r->error);
        item->key = "";
        if (has_keys && !take(r, "\"")) return expected(r, "quoted key");
        if (has_keys) BESRA_TRY(read_string(r, &item->key));
        if (has_keys && !take(r, ":")) return expected(r, "`:`");
        BESRA_TRY(read_value(r, item, depth + 1));
        *link = item, link = &item->next;
    }
    return BESRA_OK;
}

static besra_status read_value(reader *r, besra_json *value, int depth) {
    static const struct {
        const char *word;
        besra_json_kind kind;
        double number;
    } starts[] = {{"null", BESRA_JSON_NULL},
                  {"true", BESRA_JSON_BOOL, 1},
                  {"false", BESRA_JSON_BOOL},
                  {"NaN", BESRA_JSON_NUMBER, NAN},
                  {"Infinity", BESRA_JSON_NUMBER, INFINITY},
                  {"-Infinity", BESRA_JSON_NUMBER, -INFINITY},
                  {"\"", BESRA_JSON_STRING},
                  {"[", BESRA_JSON_LIST},
                  {"{", BESRA_JSON_OBJECT}};
    value->text = "";
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++) {
        if (!take(r, starts[i].word)) continue;
        value->kind = starts[i].kind, value->number = starts[i].number;
        if (value->kind == BESRA_JSON_STRING) return read_string(r, &value->text);
        return value->kind >= BESRA_JSON_LIST ? read_items(r, value, depth) : BESRA_OK;
    }
    const char *end = besra_text_number(r->at, &value->number);
    if (!end) return expected(r, "number, string, list or object");
    value->kind = BESRA_JSON_NUMBER;
    r->at += end - r->at;
    return BESRA_OK;
}

besra_status besra_json_parse(besra_region *region, char *text, const besra_json **out,
                              besra_error *error) {
    reader r = {region, error, text, 1};
    besra_json *top = BESRA_NEW(region, besra_json, 1);
    if (!top) return BESRA_OUT_OF_MEMORY(error);
    *top = (besra_json){BESRA_JSON_OBJECT, "", ""};
    *out = top;
    if (!take(&r, "{")) return expected(&r, "`{`");
    BESRA_TRY(read_items(&r, top, 0));
    return take(&r, "") && !*r.at ? BESRA_OK : expected(&r, "end");
}

besra_status besra_json_read(besra_region *region, const char *path, const besra_json **out,
                             besra_error *error) {
    char *text;
    BESRA_TRY(besra_text_read(region, path, &text, error));
    besra_status status = besra_json_parse(region, text, out, error);
    if (status != BESRA_OK) besra_error_prefix(error, "%s", path);
    return status;
}

const besra_json *besra_json_get(const besra_json *object, const char *key) {
    BESRA_EACH_JSON (item, object)
        if (strcmp(item->key, key) == 0) return item->kind == BESRA_JSON_NULL ? NULL : item;
    return NULL;
}
