#include "base/yaml.h"

#include <stdlib.h>

#include "base/portable.h"

enum { MAX_DEPTH = 32, MAX_ANCHORS = 64 };

typedef struct {
    besra_region *region;
    besra_error *error;
    char *rest;      /* The lines after this one. */
    char *line, *at; /* `at` is NULL at the end of the text. */
    int line_number, depth;
    struct {
        const char *name;
        const besra_json *value;
    } anchors[MAX_ANCHORS];
    int anchor_count;
} yaml_parser;

static besra_status unexpected(const yaml_parser *p, const char *expected) {
    return BESRA_FAIL(p->error, BESRA_ERR_MALFORMED, "line %d has `%.40s`; expected %s",
                      p->line_number, p->at ? p->at : "", expected);
}

static void skip_spaces(yaml_parser *p) { p->at += strspn(p->at, " \t"); }
static bool ends_line(const yaml_parser *p) { return !*p->at || *p->at == '#'; }
static int column(const yaml_parser *p) { return p->at ? (int)(p->at - p->line) : -1; }
static bool is_marker(const char *at, char marker) {
    return at[0] == marker && (at[1] == ' ' || !at[1]);
}

static void next_line(yaml_parser *p) {
    while ((p->at = p->line = besra_text_next_line(&p->rest))) {
        p->line_number++;
        skip_spaces(p);
        if (!ends_line(p) && strcmp(p->at, "---") != 0) return;
    }
}

/* ---- Scalars */

static besra_status copy_word(yaml_parser *p, size_t length, const char **out) {
    char *copy = besra_region_copy(p->region, p->at, length);
    if (!copy) return BESRA_OUT_OF_MEMORY(p->error);
    *out = besra_text_trim(copy);
    p->at += length;
    skip_spaces(p);
    return BESRA_OK;
}

/* Moves past an escape that follows a backslash. No escape is shorter than its character. */
static char *unescape(yaml_parser *p, char *to) {
    char letter = *p->at++;
    size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    if (!digits || strspn(p->at, "0123456789abcdefABCDEF") < digits) {
        *to = (char)(strchr("ntr", letter) ? ' ' : letter);
        return to + 1;
    }
    char number[9] = "";
    memcpy(number, p->at, digits);
    p->at += digits;
    return besra_text_put_character(to, strtoul(number, NULL, 16) % 0x110000);
}

/* It is unescaped in place. */
static besra_status read_quoted(yaml_parser *p, const char **out) {
    char quote = *p->at;
    char *to = p->at++;
    *out = to;
    while (*p->at != quote || (quote == '\'' && p->at[1] == quote)) {
        if (!*p->at) return unexpected(p, "a closing quote");
        char next = *p->at++;
        if (next == quote) p->at++;
        if (next == '\\' && quote == '"' && *p->at)
            to = unescape(p, to);
        else
            *to++ = next;
    }
    *to = '\0';
    p->at++;
    skip_spaces(p);
    return BESRA_OK;
}

static size_t plain_length(const char *at, bool in_flow) {
    size_t length = 0;
    while (at[length] && !is_marker(at + length, ':') &&
           !(at[length] == ' ' && at[length + 1] == '#') && !(in_flow && strchr(",]}", at[length])))
        length++;
    return length;
}

static besra_status read_scalar(yaml_parser *p, bool in_flow, besra_json *value) {
    value->kind = BESRA_JSON_STRING;
    if (*p->at == '"' || *p->at == '\'') return read_quoted(p, &value->text);
    BESRA_TRY(copy_word(p, plain_length(p->at, in_flow), &value->text));
    const char *rest = besra_text_number(value->text, &value->number);
    int truth = besra_text_choice(value->text, "false|true|False|True");
    if (rest && !*rest) value->kind = BESRA_JSON_NUMBER;
    if (!*value->text || besra_text_choice(value->text, "null|~") >= 0)
        value->kind = BESRA_JSON_NULL;
    if (truth >= 0) {
        value->kind = BESRA_JSON_BOOL;
        value->number = truth % 2;
    }
    return BESRA_OK;
}

/* ---- Collections */

static besra_status add_item(yaml_parser *p, besra_json *parent, besra_json **last) {
    besra_json *item = BESRA_NEW(p->region, besra_json, 1);
    if (!item) return BESRA_OUT_OF_MEMORY(p->error);
    *item = (besra_json){.key = "", .text = ""};
    if (*last)
        (*last)->next = item;
    else
        parent->first = item;
    parent->count++;
    *last = item;
    return BESRA_OK;
}

static besra_status read_key(yaml_parser *p, bool in_flow, besra_json *item) {
    besra_json key = {0};
    BESRA_TRY(read_scalar(p, in_flow, &key));
    if (*p->at != ':') return unexpected(p, "`key: value`");
    item->key = key.text;
    p->at++;
    skip_spaces(p);
    return BESRA_OK;
}

static besra_status read_flow(yaml_parser *p, bool in_flow, besra_json *value) {
    if (*p->at != '[' && *p->at != '{') return read_scalar(p, in_flow, value);
    if (++p->depth > MAX_DEPTH) return unexpected(p, "at most 32 levels");
    char closer = *p->at++ == '[' ? ']' : '}';
    value->kind = closer == ']' ? BESRA_JSON_LIST : BESRA_JSON_OBJECT;
    besra_json *item = NULL;
    for (bool is_separated = true;;) {
        skip_spaces(p);
        if (ends_line(p)) next_line(p);
        if (!p->at) return unexpected(p, "a closing bracket");
        if (*p->at == closer) break;
        if (!is_separated && *p->at != ',') return unexpected(p, "a comma");
        if (is_separated) {
            BESRA_TRY(add_item(p, value, &item));
            if (closer == '}') BESRA_TRY(read_key(p, true, item));
            BESRA_TRY(read_flow(p, true, item));
        } else {
            p->at++;
        }
        is_separated = !is_separated;
    }
    p->at++;
    skip_spaces(p);
    p->depth--;
    return BESRA_OK;
}

static besra_status read_alias(yaml_parser *p, besra_json *value) {
    const char *name;
    p->at++;
    BESRA_TRY(copy_word(p, strcspn(p->at, " "), &name));
    for (int i = p->anchor_count - 1; i >= 0; i--) {
        if (strcmp(p->anchors[i].name, name) != 0) continue;
        const char *key = value->key;
        *value = *p->anchors[i].value;
        value->key = key;
        value->next = NULL;
        return BESRA_OK;
    }
    return unexpected(p, "an anchor before its alias");
}

static bool starts_mapping(const yaml_parser *p) {
    return !strchr("[{\"'*", *p->at) && p->at[plain_length(p->at, false)] == ':';
}

static besra_status read_value(yaml_parser *p, int parent_column, bool in_mapping,
                               besra_json *value);

/* A list or a mapping whose entries start in the current column. */
static besra_status read_block(yaml_parser *p, besra_json *value) {
    if (++p->depth > MAX_DEPTH) return unexpected(p, "at most 32 levels");
    int own_column = column(p);
    bool is_list = is_marker(p->at, '-');
    value->kind = is_list ? BESRA_JSON_LIST : BESRA_JSON_OBJECT;
    besra_json *item = NULL;
    while (p->at && column(p) == own_column && is_marker(p->at, '-') == is_list) {
        BESRA_TRY(add_item(p, value, &item));
        if (is_list)
            p->at++;
        else
            BESRA_TRY(read_key(p, false, item));
        BESRA_TRY(read_value(p, own_column, !is_list, item));
    }
    p->depth--;
    return column(p) > own_column ? unexpected(p, "less indentation") : BESRA_OK;
}

static besra_status read_content(yaml_parser *p, int parent_column, bool in_mapping,
                                 besra_json *value) {
    if (ends_line(p)) {
        next_line(p);
        if (!p->at) return BESRA_OK;
        /* A mapping's list need not be indented. */
        bool is_its_list = in_mapping && column(p) == parent_column && is_marker(p->at, '-');
        if (column(p) <= parent_column && !is_its_list) return BESRA_OK;
    }
    if (is_marker(p->at, '-') || starts_mapping(p)) return read_block(p, value);
    BESRA_TRY(*p->at == '*' ? read_alias(p, value) : read_flow(p, false, value));
    if (!ends_line(p)) return unexpected(p, "the end of the line");
    next_line(p);
    return BESRA_OK;
}

/* Leaves the parser at the start of the next entry. */
static besra_status read_value(yaml_parser *p, int parent_column, bool in_mapping,
                               besra_json *value) {
    const char *anchor = NULL;
    skip_spaces(p);
    if (*p->at == '&') {
        p->at++;
        BESRA_TRY(copy_word(p, strcspn(p->at, " "), &anchor));
    }
    if (*p->at == '!') p->at += strcspn(p->at, " "); /* A tag, such as !!python/tuple. */
    skip_spaces(p);
    BESRA_TRY(read_content(p, parent_column, in_mapping, value));
    if (!anchor) return BESRA_OK;
    if (p->anchor_count == MAX_ANCHORS) return unexpected(p, "at most 64 anchors");
    p->anchors[p->anchor_count].name = anchor;
    p->anchors[p->anchor_count++].value = value;
    return BESRA_OK;
}

besra_status besra_yaml_parse(besra_region *region, char *text, const besra_json **out,
                              besra_error *error) {
    yaml_parser p = {.region = region, .error = error, .rest = text};
    besra_json *top = BESRA_NEW(region, besra_json, 1);
    if (!top) return BESRA_OUT_OF_MEMORY(error);
    *top = (besra_json){.key = "", .text = ""};
    *out = top;
    next_line(&p);
    if (!p.at || !starts_mapping(&p)) return unexpected(&p, "`key: value`");
    BESRA_TRY(read_block(&p, top));
    return p.at ? unexpected(&p, "`key: value`") : BESRA_OK;
}
