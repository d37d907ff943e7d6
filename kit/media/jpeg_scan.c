/* Follows a JPEG's Huffman codes without decoding them, in a fraction of the time. nvJPEG turns
 * damaged data into a wrong picture and reports success, so it gets only what passes here. */
#include <endian.h>
#include <stdlib.h>

#include "media/codec.h"

enum { QUICK_BITS = 11, LONGEST_CODE = 16, COEFFICIENTS = 64, INVALID = 128 };
/* More than one unit of six blocks can read past the data's end. */
enum { PADDING = 6 * COEFFICIENTS * 4 + 16 };

/* What a code stands for: its length, that with its value's bits, and how many coefficients it
 * covers. */
typedef struct {
    _Alignas(4) uint8_t length;
    uint8_t bits, advance;
} step;

/* The same for as many AC codes as begin with the quick bits. `lead` is the advance before the
 * last. */
typedef struct {
    _Alignas(4) uint8_t bits;
    uint8_t advance, lead;
} stride;

typedef struct {
    step quick[1 << QUICK_BITS]; /* Zeros for a longer code. */
    stride strides[1 << QUICK_BITS];
    uint32_t ends[LONGEST_CODE + 1];   /* Past the last code of each length. */
    int32_t offsets[LONGEST_CODE + 1]; /* From a code to its symbol's place. */
    const uint8_t *symbols;
    bool is_dc;
} code_table;

static step step_of(const code_table *table, int length, uint8_t symbol) {
    int size = symbol & 15, run = symbol >> 4;
    if (table->is_dc)
        return (step){(uint8_t)length, (uint8_t)(length + size), run || size > 11 ? INVALID : 1};
    return (step){(uint8_t)length, (uint8_t)(length + size),
                  (uint8_t)(size || run == 15 ? run + 1
                            : run             ? INVALID
                                              : COEFFICIENTS)};
}

static stride stride_of(const code_table *table, uint32_t bits) {
    stride all = {0};
    while (all.bits < QUICK_BITS && all.advance < COEFFICIENTS) {
        uint32_t rest = bits << all.bits & ((1 << QUICK_BITS) - 1);
        step next = table->quick[rest];
        if (!next.advance || next.length > QUICK_BITS - all.bits) break;
        all = (stride){(uint8_t)(all.bits + next.bits), (uint8_t)(all.advance + next.advance),
                       all.advance};
    }
    return all.advance ? all : (stride){.lead = INVALID};
}

static bool build_table(const uint8_t *definition, bool is_dc, code_table *table) {
    *table = (code_table){.symbols = definition + LONGEST_CODE, .is_dc = is_dc};
    uint32_t code = 0, place = 0;
    for (int length = 1; length <= LONGEST_CODE; length++, code *= 2) {
        table->offsets[length] = (int32_t)place - (int32_t)code;
        table->ends[length] = code + definition[length - 1];
        if (table->ends[length] >= 1u << length) return false;
        for (; code < table->ends[length]; code++, place++)
            for (uint32_t i = 0; length <= QUICK_BITS && i < 1u << (QUICK_BITS - length); i++)
                table->quick[code << (QUICK_BITS - length) | i] =
                    step_of(table, length, table->symbols[place]);
    }
    for (uint32_t bits = 0; !is_dc && bits < 1 << QUICK_BITS; bits++)
        table->strides[bits] = stride_of(table, bits);
    return true;
}

static step find_long_code(const code_table *table, uint64_t bits) {
    for (int length = QUICK_BITS + 1; length <= LONGEST_CODE; length++) {
        uint32_t code = (uint32_t)(bits >> (64 - length));
        if (code < table->ends[length])
            return step_of(table, length, table->symbols[(int32_t)code + table->offsets[length]]);
    }
    return (step){.advance = INVALID};
}

typedef struct {
    const uint8_t *next;
    uint64_t bits; /* From the top. */
    unsigned count;
} bit_reader;

static inline size_t peek(bit_reader *r) {
    uint64_t word;
    memcpy(&word, r->next, sizeof word);
    r->bits |= be64toh(word) >> r->count;
    r->next += (63 - r->count) / 8;
    r->count |= 56;
    return r->bits >> (64 - QUICK_BITS);
}

static inline void skip(bit_reader *r, unsigned bits) { r->bits <<= bits, r->count -= bits; }

static inline unsigned take_code(bit_reader *r, const code_table *table) {
    step found = table->quick[peek(r)];
    if (!found.advance) found = find_long_code(table, r->bits);
    skip(r, found.bits);
    return found.advance;
}

static inline bool take_block(bit_reader *r, const code_table *dc, const code_table *ac) {
    unsigned covered = take_code(r, dc), last = covered;
    while (covered < COEFFICIENTS) {
        /* The bits that are left suffice, so the look-up need not wait for the refill. */
        stride found = ac->strides[r->bits >> (64 - QUICK_BITS)];
        peek(r);
        if (covered + found.lead < COEFFICIENTS)
            skip(r, found.bits), covered += found.advance,
                last = (unsigned)found.advance - found.lead;
        else
            covered += last = take_code(r, ac);
    }
    return covered == COEFFICIENTS || last == COEFFICIENTS;
}

/* Whether the units use the data up to its last byte, and no more. `tables` has DC, then AC. */
static bool fills(const uint8_t *data, size_t size, size_t units, size_t luma_blocks,
                  const code_table *const *tables) {
    bit_reader r = {data};
    size_t used = 0;
    for (; units > 0 && used <= size; units--) {
        for (size_t block = 0; block < luma_blocks + 2; block++) {
            size_t component = block < luma_blocks ? 0 : block - luma_blocks + 1;
            if (!take_block(&r, tables[2 * component], tables[2 * component + 1])) return false;
        }
        used = (size_t)(r.next - data) - r.count / 8;
    }
    return used == size;
}

/* Copies the data up to the next marker, without the zero that follows each 0xff. Returns its code.
 */
static int take_interval(media_bytes *rest, uint8_t *to, size_t *size) {
    *size = 0;
    for (const uint8_t *mark;
         rest->size > 1 && (mark = memchr(rest->data, 0xff, rest->size - 1));) {
        size_t length = (size_t)(mark - rest->data);
        memcpy(to + *size, rest->data, length + 1);
        *size += length + (mark[1] == 0);
        *rest = (media_bytes){mark + 2, rest->size - length - 2};
        if (mark[1]) return mark[1];
    }
    return 0;
}

bool media_jpeg_scan_is_whole(const media_jpeg_outline *jpeg) {
    enum { FIRST_RESTART = 0xd0, END_OF_IMAGE = 0xd9 };
    code_table built[6];
    const code_table *tables[6];
    for (size_t i = 0; i < 6; i++) {
        bool is_repeated = i >= 2 && jpeg->tables[i] == jpeg->tables[i - 2];
        tables[i] = is_repeated ? tables[i - 2] : &built[i];
        if (!is_repeated &&
            !(jpeg->tables[i] && build_table(jpeg->tables[i], i % 2 == 0, &built[i])))
            return false;
    }
    size_t wide = jpeg->luma_sampling >> 4, high = jpeg->luma_sampling & 15;
    size_t left =
        ((jpeg->width + 8 * wide - 1) / (8 * wide)) * ((jpeg->height + 8 * high - 1) / (8 * high));
    media_bytes rest = jpeg->scan;
    uint8_t *data = calloc(rest.size + PADDING, 1);
    bool is_whole = data != NULL;
    for (int interval = 0; is_whole && left > 0; interval++) {
        size_t size, units = jpeg->restart_interval && jpeg->restart_interval < left
                                 ? jpeg->restart_interval
                                 : left;
        left -= units;
        is_whole = take_interval(&rest, data, &size) ==
                       (left ? FIRST_RESTART + interval % 8 : END_OF_IMAGE) &&
                   fills(data, size, units, wide * high, tables);
    }
    free(data);
    return is_whole;
}
