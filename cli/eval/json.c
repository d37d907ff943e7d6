#include "cli/eval/json.h"

#include <math.h>

#include "cli/input/text_file.h"
#include "cli/options.h"

enum { MOST_DEPTH = 200 };

bool eval_json_open(eval_json *json, const char *path) {
    *json = (eval_json){.path = path, .line = 1};
    besra_error error;
    if (!cli_text_read(path, &json->text, &error))
        return !cli_say(EXIT_FAILED, "%s: %s", path, error.message);
    cli_text_make_utf8(&json->text);
    json->at = json->text.data;
    return true;
}

void eval_json_fail(eval_json *json, const char *format, ...) {
    if (json->has_failed) return;
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    cli_say(EXIT_FAILED, "%s line %zu (byte %zu): %s", json->path, json->line,
            (size_t)(json->at - json->text.data), message);
    json->has_failed = true;
}

char eval_json_peek(eval_json *json) {
    if (json->has_failed) return 0;
    for (;; json->at++) {
        char c = *json->at;
        if (c == '\n' || (c == '\r' && json->at[1] != '\n'))
            json->line++;
        else if (c != ' ' && c != '\t' && c != '\r')
            return c;
    }
}

static void expected(eval_json *json, const char *kind, const char *what) {
    if (!eval_json_peek(json))
        eval_json_fail(json, "the file ends; expected %s for %s. Is it complete?", kind, what);
    else
        eval_json_fail(json, "found `%.*s`; expected %s for %s",
                       (int)CLI_MIN(strcspn(json->at, "\r\n"), 20), json->at, kind, what);
}

int eval_json_finish(eval_json *json) {
    if (eval_json_peek(json)) expected(json, "nothing more", "one JSON value");
    return json->has_failed ? EXIT_FAILED : EXIT_DONE;
}

static bool accept(eval_json *json, char c) { return eval_json_peek(json) == c && json->at++; }

void eval_json_enter(eval_json *json, char bracket, const char *what) {
    if (!accept(json, bracket)) expected(json, bracket == '[' ? "a list" : "an object", what);
    json->is_first = true;
}

/* A comma before the closing bracket is let pass. */
static bool has_next(eval_json *json, char closing) {
    bool may_go_on = json->is_first || accept(json, ',');
    json->is_first = false;
    if (accept(json, closing)) return false;
    if (!may_go_on) expected(json, "a comma or its end", closing == ']' ? "a list" : "an object");
    return !json->has_failed;
}

bool eval_json_next_item(eval_json *json) { return has_next(json, ']'); }

const char *eval_json_next_key(eval_json *json) {
    if (!has_next(json, '}')) return NULL;
    const char *key = eval_json_string(json, "a key");
    if (!accept(json, ':')) expected(json, "a colon", key);
    return json->has_failed ? NULL : key;
}

/* Reads \uXXXX, or leaves the text and returns -1. */
static long read_unit(char **at) {
    char digits[5] = "";
    if (strncmp(*at, "\\u", 2) != 0 ||
        strspn(strncpy(digits, *at + 2, 4), "0123456789abcdefABCDEF") != 4)
        return -1;
    *at += 6;
    return strtol(digits, NULL, 16);
}

/* Returns the end of what it wrote, or NULL. */
static char *unescape(char **from, char *to) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = (*from)[1] ? strchr(letters, (*from)[1]) : NULL;
    if (letter) return *from += 2, *to = meanings[letter - letters], to + 1;
    long code = read_unit(from), low = code >> 10 == 0xd800 >> 10 ? read_unit(from) : -1;
    if (code <= 0) return NULL;
    if (low >= 0) code = 0x10000 + (code & 0x3ff) * 0x400 + (low & 0x3ff);
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *to++ = (char)((more ? 0xff80 >> more : 0) | code >> 6 * more);
    while (more--) *to++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return to;
}

const char *eval_json_string(eval_json *json, const char *what) {
    if (!accept(json, '"')) return expected(json, "a string", what), "";
    char *start = json->at, *to = start;
    while (to && *json->at && *json->at != '"') {
        if (*json->at == '\\')
            to = unescape(&json->at, to);
        else
            *to++ = *json->at++;
    }
    if (!to)
        return eval_json_fail(json,
                              "a string has a lone backslash or a NUL; in JSON, write \\\\ or /"),
               "";
    if (!accept(json, '"')) return expected(json, "a closing quote", what), "";
    *to = '\0';
    return start;
}

static bool accept_word(eval_json *json, const char *word) {
    bool is_there = eval_json_peek(json) == *word && strncmp(json->at, word, strlen(word)) == 0;
    if (is_there) json->at += strlen(word);
    return is_there;
}

double eval_json_number(eval_json *json, const char *what) {
    if (accept_word(json, "true")) return 1;
    if (accept_word(json, "false") || json->has_failed) return 0;
    bool is_quoted = eval_json_peek(json) == '"';
    char *start = json->at + is_quoted, *end;
    double value = strtod(start, &end);
    if (end == start || !isfinite(value) || (is_quoted && *end != '"'))
        return expected(json, "a finite number", what), 0;
    json->at = end + is_quoted;
    return value;
}

int64_t eval_json_integer(eval_json *json, const char *what) {
    eval_json_peek(json);
    char *start = json->at, *end;
    long long exact = strtoll(start, &end, 10); /* A double would lose the end of a long id. */
    if (end > start && end - start <= 19 && !strchr(".eE", *end) && !json->has_failed)
        return json->at = end, exact;
    double value = eval_json_number(json, what);
    if (value == floor(value) && fabs(value) < 9e15) return (int64_t)value;
    json->at = start;
    return expected(json, "a whole number", what), 0;
}

void eval_json_box(eval_json *json, const char *what, double box[4]) {
    size_t count = 0;
    for (eval_json_enter(json, '[', what); eval_json_next_item(json); count++)
        box[CLI_MIN(count, 3)] = eval_json_number(json, what);
    if (count != 4) eval_json_fail(json, "%s has %zu numbers; expected 4", what, count);
}

static void skip(eval_json *json, int depth) {
    char first = eval_json_peek(json);
    if (depth > MOST_DEPTH) {
        eval_json_fail(json, "values are nested more than %d deep", MOST_DEPTH);
    } else if (first == '[' || first == '{') {
        eval_json_enter(json, first, "");
        while (first == '[' ? eval_json_next_item(json) : eval_json_next_key(json) != NULL)
            skip(json, depth + 1);
    } else if (first == '"') {
        eval_json_string(json, "a value");
    } else {
        size_t length = strcspn(json->at, ",:[]{}\" \t\r\n");
        if (!length) expected(json, "something", "a value");
        json->at += length;
    }
}

void eval_json_skip(eval_json *json) { skip(json, 0); }
