#include "import/text_proto.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/text.h"

enum { DEEPEST = 64, LENGTH_BYTES = 5, LONGEST_WORD = 64 };
enum { UNREAD_NUMBER = 1000 }; /* What is skipped goes into a field that no reader asks for. */

const besra_text_field besra_any_fields[] = {{NULL, 0, BESRA_TEXT_ANY}};
static const besra_text_field skipped = {NULL, 0, BESRA_TEXT_SKIPPED, &skipped};

typedef struct {
    besra_builder *b;
    const char *text, *at;
    uint8_t *out; /* NULL while the size is measured. */
    size_t size;
} rewriter;

static _Noreturn void expected(const rewriter *r, const char *what) {
    int line = 1, shown = (int)BESRA_MIN(strcspn(r->at, "\n"), 40);
    for (const char *at = r->text; at < r->at; at++) line += *at == '\n';
    while (shown && (r->at[shown] & 0xc0) == 0x80) shown--;
    if (!*r->at)
        BESRA_BUILD_FAIL(r->b, BESRA_ERR_MALFORMED, "ends in line %d; expected %s", line, what);
    BESRA_BUILD_FAIL(r->b, BESRA_ERR_MALFORMED, "line %d has `%.*s`; expected %s", line, shown,
                     r->at, what);
}

static char peek(rewriter *r) {
    for (;;) {
        r->at += strspn(r->at, " \t\n\f\v");
        if (*r->at == '#')
            r->at += strcspn(r->at, "\n");
        else if (strncmp(r->at, "\xc2\xa0", 2) == 0) /* Text that was pasted from a web page. */
            r->at += 2;
        else
            return *r->at;
    }
}

static bool take(rewriter *r, char mark) {
    bool is_next = peek(r) == mark;
    r->at += is_next;
    return is_next;
}

static bool is_in_word(int c) {
    return (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '.' ||
           c == '-' || c == '+';
}

/* Copies the name or number that comes next, and returns its length. */
static size_t see_word(rewriter *r, char word[LONGEST_WORD]) {
    size_t length = 0;
    for (peek(r); length < LONGEST_WORD - 1 && is_in_word(r->at[length]); length++)
        word[length] = r->at[length];
    word[length] = 0;
    return length;
}

static void put_byte(rewriter *r, uint64_t byte) {
    if (r->out) r->out[r->size] = (uint8_t)byte;
    r->size++;
}

static void put_whole(rewriter *r, uint64_t value) {
    for (; value >= 0x80; value >>= 7) put_byte(r, value | 0x80);
    put_byte(r, value);
}

static int digit_of(char c) {
    return c >= '0' && c <= '9' ? c - '0' : (c | 32) >= 'a' && (c | 32) <= 'f' ? (c | 32) - 87 : 99;
}

static uint32_t take_digits(rewriter *r, int base, int most) {
    uint32_t value = 0;
    if (digit_of(*r->at) >= base) expected(r, "an escape such as \\n or \\303, or \\\\ for a \\");
    for (; most-- && digit_of(*r->at) < base; r->at++)
        value = value * (uint32_t)base + (uint32_t)digit_of(*r->at);
    return value;
}

static void put_escape(rewriter *r) {
    static const char letters[] = "abfnrtv\\'\"?", meanings[] = "\a\b\f\n\r\t\v\\'\"?";
    const char *letter = *r->at ? strchr(letters, *r->at) : NULL;
    bool is_hex = *r->at == 'x', is_unicode = *r->at == 'u';
    r->at += letter || is_hex || is_unicode;
    uint32_t code = letter       ? (uint32_t)meanings[letter - letters]
                    : is_unicode ? take_digits(r, 16, 4)
                    : is_hex     ? take_digits(r, 16, 2)
                                 : take_digits(r, 8, 3);
    int more = is_unicode ? (code >= 0x80) + (code >= 0x800) : 0;
    put_byte(r, more ? (more == 1 ? 0xc0 : 0xe0) | code >> 6 * more : code);
    while (more--) put_byte(r, 0x80 | (code >> 6 * more & 0x3f));
}

static bool is_quote(char c) { return c == '"' || c == '\''; }

/* Strings in a row are one string. */
static void put_string(rewriter *r) {
    if (!is_quote(peek(r))) expected(r, "text in straight quotes");
    while (is_quote(peek(r))) {
        const char *opening = r->at++;
        for (char c; (c = *r->at++) != *opening;) {
            if (!c || c == '\n') r->at = opening, expected(r, "a closing quote on that line");
            if (c == '\\')
                put_escape(r);
            else
                put_byte(r, (uint8_t)c);
        }
    }
}

static uint64_t whole_in(const rewriter *r, const char *word) {
    int truth = besra_text_choice(word, "false|true|False|True|f|t");
    if (truth >= 0) return (uint64_t)truth % 2;
    char *end;
    long long value = strtoll(word, &end, 0);
    if (*end || end == word) expected(r, "a whole number");
    return (uint64_t)value;
}

static double real_in(const rewriter *r, const char *word) {
    double value = 0;
    int special = besra_text_choice(word + (*word == '-'), "nan|inf|infinity");
    if (special >= 0) return special == 0 ? NAN : *word == '-' ? -INFINITY : INFINITY;
    const char *end = besra_text_number(word, &value);
    if (!end || end[*end == 'f']) expected(r, "a number, with a point before its decimals");
    return value;
}

static void put_number(rewriter *r, const besra_text_field *field) {
    char word[LONGEST_WORD];
    size_t length = see_word(r, word);
    if (!length) expected(r, "a value");
    uint64_t tag = (uint64_t)field->number << 3, bits;
    if (field->kind == BESRA_TEXT_FLOAT || field->kind == BESRA_TEXT_DOUBLE) {
        double value = real_in(r, word);
        bool is_wide = field->kind == BESRA_TEXT_DOUBLE;
        memcpy(&bits, &value, sizeof bits);
        if (!is_wide) bits = besra_float_bits((float)value);
        put_whole(r, tag | (is_wide ? BESRA_WIRE_64 : BESRA_WIRE_32));
        for (int byte = 0; byte < (is_wide ? 8 : 4); byte++) put_byte(r, bits >> 8 * byte);
    } else if (field->kind != BESRA_TEXT_SKIPPED) {
        bool is_named = field->kind == BESRA_TEXT_ENUM && isalpha((uint8_t)*word);
        put_whole(r, tag);
        put_whole(r, is_named ? (uint64_t)BESRA_MAX(besra_text_choice(word, field->choices), 0)
                              : whole_in(r, word));
    }
    r->at += length;
}

static void put_message(rewriter *r, const besra_text_field *fields, char closing, int depth);

/* Leaves room for the length, and returns where the bytes start. */
static size_t open_bytes(rewriter *r, int number) {
    put_whole(r, (uint64_t)number << 3 | BESRA_WIRE_BYTES);
    r->size += LENGTH_BYTES;
    return r->size;
}

static void close_bytes(rewriter *r, size_t start) {
    for (int i = 0; r->out && i < LENGTH_BYTES; i++)
        r->out[start - LENGTH_BYTES + (size_t)i] =
            (uint8_t)(((r->size - start) >> 7 * i & 0x7f) | (i < LENGTH_BYTES - 1 ? 0x80 : 0));
}

static void put_word(rewriter *r, int number, const char *word) {
    size_t start = open_bytes(r, number);
    for (; *word; word++) put_byte(r, (uint8_t)*word);
    close_bytes(r, start);
}

static void put_value(rewriter *r, const besra_text_field *field, int depth) {
    bool skips = field->kind == BESRA_TEXT_SKIPPED, opens = peek(r) == '{' || peek(r) == '<';
    if (field->kind == BESRA_TEXT_MESSAGE && !opens) expected(r, "{");
    bool is_message = field->kind == BESRA_TEXT_MESSAGE || (skips && opens);
    if (!is_message && field->kind != BESRA_TEXT_STRING && !(skips && is_quote(peek(r)))) {
        put_number(r, field);
        return;
    }
    size_t start = open_bytes(r, skips ? UNREAD_NUMBER : field->number);
    if (is_message)
        put_message(r, skips ? &skipped : field->message, *r->at++ == '{' ? '}' : '>', depth + 1);
    else
        put_string(r);
    close_bytes(r, start);
}

static void put_entry(rewriter *r, const char *name, int depth) {
    static const besra_text_field message = {"", BESRA_ENTRY_MESSAGE, BESRA_TEXT_MESSAGE,
                                             besra_any_fields};
    static const besra_text_field string = {"", BESRA_ENTRY_TEXT, BESRA_TEXT_STRING};
    size_t start = open_bytes(r, BESRA_ENTRY);
    put_word(r, BESRA_ENTRY_NAME, name);
    char word[LONGEST_WORD];
    size_t length = see_word(r, word);
    if (length)
        put_word(r, BESRA_ENTRY_TEXT, word);
    else
        put_value(r, peek(r) == '{' || peek(r) == '<' ? &message : &string, depth);
    r->at += length;
    close_bytes(r, start);
}

static void put_field(rewriter *r, const besra_text_field *field, const char *name, int depth) {
    if (field->kind == BESRA_TEXT_ANY)
        put_entry(r, name, depth);
    else
        put_value(r, field, depth);
}

static void put_message(rewriter *r, const besra_text_field *fields, char closing, int depth) {
    if (depth > DEEPEST) expected(r, "at most 64 levels of braces, which is the limit");
    while (peek(r) != closing) {
        char name[LONGEST_WORD];
        size_t length = see_word(r, name);
        if (!length) expected(r, closing ? "the name of a field, or }" : "the name of a field");
        const besra_text_field *field = fields;
        while (field->name && strcmp(field->name, name) != 0) field++;
        if (!field->name && field->kind != BESRA_TEXT_SKIPPED && field->kind != BESRA_TEXT_ANY)
            expected(r, "a field that the format has in this place");
        r->at += length;
        if (!take(r, ':') && peek(r) != '{' && peek(r) != '<' && peek(r) != '[')
            expected(r, ": or { after a name");
        if (take(r, '[')) {
            for (bool more = peek(r) != ']'; more; more = take(r, ','))
                put_field(r, field, name, depth);
            if (!take(r, ']')) expected(r, ", or ]");
        } else {
            put_field(r, field, name, depth);
        }
        if (!take(r, ',')) take(r, ';');
    }
    r->at += closing != 0;
}

besra_bytes besra_text_to_wire(besra_builder *b, const char *text,
                               const besra_text_field *message) {
    rewriter measuring = {b, text, text};
    put_message(&measuring, message, 0, 0);
    rewriter writing = {b, text, text, BESRA_BUILD_NEW(b, uint8_t, (int64_t)measuring.size)};
    put_message(&writing, message, 0, 0);
    return (besra_bytes){writing.out, writing.size};
}

bool besra_text_starts_with(besra_bytes file, const char *names) {
    enum { MOST_READ = 1 << 16 };
    char word[LONGEST_WORD] = "";
    size_t length = 0;
    bool in_comment = false, has_ended = false;
    for (size_t at = 0; at < BESRA_MIN(file.size, MOST_READ) && length < sizeof word - 1; at++) {
        uint8_t c = file.data[at];
        if (!c || c >= 0x80) continue; /* Byte-order marks, and the other half of UTF-16. */
        in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
        if (in_comment || c <= ' ')
            has_ended = length > 0;
        else if (is_in_word(c) && !has_ended)
            word[length++] = (char)c;
        else
            return strchr(":{<", c) && besra_text_choice(word, names) >= 0;
    }
    return false;
}
