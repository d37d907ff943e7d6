/* It reads a bit at a time, which is plenty for a list of names. */
#include "import/tflite/inflate.h"

#include <string.h>

enum { LONGEST_CODE = 15, LITERAL_SYMBOLS = 288, DISTANCE_SYMBOLS = 32, LENGTH_SYMBOLS = 19 };
enum { END_OF_BLOCK = 256, LONGEST_MATCH = 258, LAST_LENGTH = 28, LAST_DISTANCE = 29 };
enum { STORED, FIXED_CODES, OWN_CODES };

typedef struct {
    besra_bytes packed;
    size_t next_bit;
    uint8_t *to;
    size_t size, written;
    bool is_damaged;
} stream;

/* A canonical Huffman code: its symbols in the order of their codes, and how many of each length.
 */
typedef struct {
    uint16_t symbols[LITERAL_SYMBOLS];
    uint16_t counts[LONGEST_CODE + 1];
} huffman_code;

static unsigned take_bits(stream *s, unsigned count) {
    unsigned value = 0;
    for (unsigned i = 0; i < count; i++, s->next_bit++) {
        s->is_damaged |= s->next_bit / 8 >= s->packed.size;
        if (s->is_damaged) return 0;
        value |= (unsigned)(s->packed.data[s->next_bit / 8] >> s->next_bit % 8 & 1) << i;
    }
    return value;
}

static void put_byte(stream *s, unsigned byte) {
    s->is_damaged |= s->written == s->size;
    if (!s->is_damaged) s->to[s->written++] = (uint8_t)byte;
}

static huffman_code code_of(const uint8_t *lengths, unsigned count) {
    huffman_code code = {0};
    int used = 0;
    for (int length = 1; length <= LONGEST_CODE; length++) {
        for (unsigned symbol = 0; symbol < count; symbol++) {
            if (lengths[symbol] != length) continue;
            code.symbols[used++] = (uint16_t)symbol;
            code.counts[length]++;
        }
    }
    return code;
}

static unsigned take_symbol(stream *s, const huffman_code *code) {
    unsigned rank = 0; /* Among the codes of this length. */
    unsigned shorter_count = 0;
    for (int length = 1; length <= LONGEST_CODE; length++) {
        rank = 2 * rank + take_bits(s, 1);
        if (rank < code->counts[length]) return code->symbols[shorter_count + rank];
        rank -= code->counts[length];
        shorter_count += code->counts[length];
    }
    s->is_damaged = true;
    return 0;
}

/* Lengths and distances come in groups of 4 and 2 symbols. From the third group on, each has one
 * more extra bit than the last. */
static unsigned take_number(stream *s, unsigned symbol, unsigned group_size) {
    if (symbol < 2 * group_size) return symbol;
    unsigned extra_bits = symbol / group_size - 1;
    return ((group_size + symbol % group_size) << extra_bits) + take_bits(s, extra_bits);
}

static void copy_match(stream *s, unsigned length_symbol, const huffman_code *distances) {
    unsigned length =
        length_symbol == LAST_LENGTH ? LONGEST_MATCH : 3 + take_number(s, length_symbol, 4);
    unsigned distance_symbol = take_symbol(s, distances);
    size_t distance = 1 + take_number(s, distance_symbol, 2);
    s->is_damaged |=
        length_symbol > LAST_LENGTH || distance_symbol > LAST_DISTANCE || distance > s->written;
    for (; length && !s->is_damaged; length--) put_byte(s, s->to[s->written - distance]);
}

static void read_symbols(stream *s, const uint8_t *lengths, unsigned literal_count,
                         unsigned distance_count) {
    huffman_code literals = code_of(lengths, literal_count);
    huffman_code distances = code_of(lengths + literal_count, distance_count);
    while (!s->is_damaged) {
        unsigned symbol = take_symbol(s, &literals);
        if (symbol == END_OF_BLOCK) return;
        if (symbol < END_OF_BLOCK)
            put_byte(s, symbol);
        else
            copy_match(s, symbol - END_OF_BLOCK - 1, &distances);
    }
}

static void read_stored_block(stream *s) {
    s->next_bit = (s->next_bit + 7) / 8 * 8;
    unsigned length = take_bits(s, 16);
    unsigned complement = take_bits(s, 16);
    s->is_damaged |= length + complement != UINT16_MAX;
    for (; length && !s->is_damaged; length--) put_byte(s, take_bits(s, 8));
}

/* Section 3.2.6. */
static void read_block_with_fixed_codes(stream *s) {
    uint8_t lengths[LITERAL_SYMBOLS + DISTANCE_SYMBOLS];
    memset(lengths, 8, LITERAL_SYMBOLS);
    memset(lengths + 144, 9, 112);
    memset(lengths + END_OF_BLOCK, 7, 24);
    memset(lengths + LITERAL_SYMBOLS, 5, DISTANCE_SYMBOLS);
    read_symbols(s, lengths, LITERAL_SYMBOLS, DISTANCE_SYMBOLS);
}

/* Section 3.2.7. */
static void read_block_with_own_codes(stream *s) {
    enum { REPEAT = 16, FEW_ZEROS, MANY_ZEROS };
    static const uint8_t order[] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                    11, 4,  12, 3, 13, 2, 14, 1, 15};
    unsigned literal_count = take_bits(s, 5) + END_OF_BLOCK + 1;
    unsigned distance_count = take_bits(s, 5) + 1;
    unsigned given_count = take_bits(s, 4) + 4;
    uint8_t lengths[LITERAL_SYMBOLS + DISTANCE_SYMBOLS] = {0};
    for (unsigned i = 0; i < given_count; i++) lengths[order[i]] = (uint8_t)take_bits(s, 3);
    huffman_code code = code_of(lengths, LENGTH_SYMBOLS);
    for (unsigned filled = 0; filled < literal_count + distance_count;) {
        unsigned symbol = take_symbol(s, &code);
        unsigned times = 1;
        if (symbol == REPEAT) times = 3 + take_bits(s, 2);
        if (symbol == FEW_ZEROS) times = 3 + take_bits(s, 3);
        if (symbol == MANY_ZEROS) times = 11 + take_bits(s, 7);
        s->is_damaged |=
            (symbol == REPEAT && !filled) || filled + times > literal_count + distance_count;
        if (s->is_damaged) return;
        int length = symbol < REPEAT ? (int)symbol : 0;
        memset(lengths + filled, symbol == REPEAT ? lengths[filled - 1] : length, times);
        filled += times;
    }
    read_symbols(s, lengths, literal_count, distance_count);
}

bool besra_inflate(besra_bytes packed, uint8_t *to, size_t size) {
    /* Blocks may be empty, and each costs the making of its codes. */
    size_t blocks_left = 1024 + size / 64;
    stream s = {.packed = packed, .to = to, .size = size};
    for (bool is_last = false; !is_last && !s.is_damaged;) {
        is_last = take_bits(&s, 1);
        switch (take_bits(&s, 2)) {
        case STORED: read_stored_block(&s); break;
        case FIXED_CODES: read_block_with_fixed_codes(&s); break;
        case OWN_CODES: read_block_with_own_codes(&s); break;
        default: return false;
        }
        s.is_damaged |= !blocks_left--;
    }
    return !s.is_damaged && s.written == size;
}
