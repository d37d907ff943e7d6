/* Follows a JPEG's Huffman codes (ITU-T T.81, annex F) without decoding them, in a fraction of the
 * time. nvJPEG turns damaged data into a wrong picture and reports success, so it gets only what
 * passes here. libjpeg's pictures come here when there is a reason for doubt. */
#include "media/pictures/jpeg_scan.h"

#include <endian.h>
#include <stdlib.h>

#include "base/portable.h"

enum { LOOKUP_BITS = 11, LONGEST_CODE = 16, COEFFICIENTS = 64, INVALID = 128 };
enum { MAX_DC_SIZE = 11, END_OF_BLOCK = 0x00, SIXTEEN_ZEROS = 0xf0 };
enum { FIRST_RESTART = 0xd0, RESTART_MARKERS = 8, END_OF_IMAGE = 0xd9 };
/* More than one MCU can read past the data's end. */
enum { PADDING = MEDIA_JPEG_MAX_BLOCKS * COEFFICIENTS * 4 + 16 };
/* More zero bytes than a block or two can hold, unless the blocks are flat. */
enum { ZERO_RUN = 128 };
/* The most stray bytes that are taken for a camera's alignment. More would hide damage. */
enum { STRAY_BEFORE_RESTART = 3, STRAY_BEFORE_END = 127 };

/* A code's length, that with its value's bits, and how many coefficients it covers. */
typedef struct {
    _Alignas(4) uint8_t length;
    uint8_t bits, advance;
} code;

/* The same for as many AC codes as begin within the lookup's bits. */
typedef struct {
    _Alignas(4) uint8_t bits;
    uint8_t advance, advance_before_last;
} code_group;

typedef struct {
    code codes[1 << LOOKUP_BITS]; /* Zeros for a longer code. */
    code_group groups[1 << LOOKUP_BITS];
    uint32_t ends[LONGEST_CODE + 1];   /* Past the last code of each length. */
    int32_t offsets[LONGEST_CODE + 1]; /* From a code to its symbol's place. */
    const uint8_t *symbols;            /* NULL until the table is built. */
    bool is_dc;
} huffman_table;

typedef struct {
    const media_jpeg_scan *scan;
    huffman_table dc[MEDIA_JPEG_TABLE_IDS], ac[MEDIA_JPEG_TABLE_IDS];
    uint8_t interval[]; /* The data between two markers, without byte stuffing. */
} scanner;

static code code_of(const huffman_table *table, int length, uint8_t symbol) {
    int size = symbol & 15;
    int run = symbol >> 4;
    int advance = INVALID;
    if (table->is_dc) {
        if (symbol <= MAX_DC_SIZE) advance = 1;
    } else if (symbol == END_OF_BLOCK) {
        advance = COEFFICIENTS;
    } else if (size || symbol == SIXTEEN_ZEROS) {
        advance = run + 1;
    }
    return (code){
        .length = (uint8_t)length, .bits = (uint8_t)(length + size), .advance = (uint8_t)advance};
}

static code_group group_of(const huffman_table *table, uint32_t bits) {
    code_group group = {0};
    while (group.bits < LOOKUP_BITS && group.advance < COEFFICIENTS) {
        code next = table->codes[bits << group.bits & ((1 << LOOKUP_BITS) - 1)];
        if (!next.advance || next.length > LOOKUP_BITS - group.bits) break;
        group.advance_before_last = group.advance;
        group.advance += next.advance;
        group.bits += next.bits;
    }
    if (!group.advance) group.advance_before_last = INVALID;
    return group;
}

static bool build_table(const uint8_t *definition, bool is_dc, huffman_table *table) {
    enum { MAX_SYMBOLS = 256, MAX_DC_SYMBOL = 15 };
    if (table->symbols) return true;
    if (!definition) return false;
    *table = (huffman_table){.symbols = definition + LONGEST_CODE, .is_dc = is_dc};
    uint32_t value = 0;
    uint32_t place = 0;
    for (int length = 1; length <= LONGEST_CODE; length++, value *= 2) {
        uint32_t count = definition[length - 1];
        table->offsets[length] = (int32_t)place - (int32_t)value;
        table->ends[length] = value + count;
        if (table->ends[length] >= 1u << length || place + count > MAX_SYMBOLS) return false;
        for (; value < table->ends[length]; value++, place++)
            for (uint32_t i = 0; length <= LOOKUP_BITS && i < 1u << (LOOKUP_BITS - length); i++)
                table->codes[value << (LOOKUP_BITS - length) | i] =
                    code_of(table, length, table->symbols[place]);
    }
    for (uint32_t i = 0; is_dc && i < place; i++)
        if (table->symbols[i] > MAX_DC_SYMBOL) return false;
    for (uint32_t bits = 0; !is_dc && bits < 1 << LOOKUP_BITS; bits++)
        table->groups[bits] = group_of(table, bits);
    return true;
}

static code find_long_code(const huffman_table *table, uint64_t bits) {
    for (int length = LOOKUP_BITS + 1; length <= LONGEST_CODE; length++) {
        uint32_t value = (uint32_t)(bits >> (64 - length));
        if (value < table->ends[length])
            return code_of(table, length, table->symbols[(int32_t)value + table->offsets[length]]);
    }
    return (code){.advance = INVALID};
}

typedef struct {
    const uint8_t *next;
    uint64_t bits; /* From the top. */
    unsigned count;
} bit_reader;

/* Leaves at least 56 bits, without a branch: Giesen, "Reading bits in far too many ways". */
static inline void refill(bit_reader *reader) {
    uint64_t word;
    memcpy(&word, reader->next, sizeof word);
    reader->bits |= be64toh(word) >> reader->count;
    reader->next += (63 - reader->count) / 8;
    reader->count |= 56;
}

static inline size_t peek(const bit_reader *reader) { return reader->bits >> (64 - LOOKUP_BITS); }

static inline void skip(bit_reader *reader, unsigned bits) {
    reader->bits <<= bits;
    reader->count -= bits;
}

static inline unsigned take_code(bit_reader *reader, const huffman_table *table) {
    refill(reader);
    code found = table->codes[peek(reader)];
    if (!found.advance) found = find_long_code(table, reader->bits);
    skip(reader, found.bits);
    return found.advance;
}

static inline bool take_block(bit_reader *reader, const huffman_table *dc,
                              const huffman_table *ac) {
    unsigned covered = take_code(reader, dc);
    unsigned last = covered;
    while (covered < COEFFICIENTS) {
        /* The bits that are left suffice, so the lookup need not wait for the refill. */
        code_group group = ac->groups[peek(reader)];
        refill(reader);
        if (covered + group.advance_before_last < COEFFICIENTS) {
            skip(reader, group.bits);
            covered += group.advance;
            last = (unsigned)group.advance - group.advance_before_last;
        } else {
            last = take_code(reader, ac);
            covered += last;
        }
    }
    return covered == COEFFICIENTS || last == COEFFICIENTS;
}

static size_t bytes_used(const scanner *s, const bit_reader *reader) {
    return (size_t)(reader->next - s->interval) - reader->count / 8;
}

/* False at an invalid code, or past the interval's `size` bytes. */
static bool take_mcus(const scanner *s, bit_reader *position, size_t count, size_t size) {
    const media_jpeg_scan *scan = s->scan;
    bit_reader reader = *position; /* A copy, to keep it in registers. */
    for (; count > 0; count--) {
        for (size_t i = 0; i < scan->block_count; i++)
            if (!take_block(&reader, &s->dc[scan->blocks[i].dc_table],
                            &s->ac[scan->blocks[i].ac_table]))
                return false;
        if (bytes_used(s, &reader) > size) return false;
    }
    *position = reader;
    return true;
}

/* An encoder fills the last byte with ones. */
static bool is_at_fill_bits(const bit_reader *reader) {
    unsigned count = reader->count % 8;
    return count == 0 || ~reader->bits >> (64 - count) == 0;
}

/* Some cameras leave stray bytes after sound data. Damage leaves bytes over too, when it decodes to
 * too many MCUs; but Huffman codes fall back into step, so those bytes are the true last MCUs. */
static bool is_rest_stray(const scanner *s, bit_reader reader, size_t size) {
    size_t used = bytes_used(s, &reader);
    bool is_inside_zeros = s->interval[used - 1] == 0 && s->interval[used] == 0;
    if (is_inside_zeros || !is_at_fill_bits(&reader)) return false;
    while (take_mcus(s, &reader, 1, size))
        if (bytes_used(s, &reader) == size) return !is_at_fill_bits(&reader);
    return true;
}

bool media_jpeg_has_zero_run(besra_bytes data) {
    static const uint8_t zeros[ZERO_RUN];
    for (size_t at = 0; at + ZERO_RUN <= data.size; at += ZERO_RUN)
        if (data.data[at] == 0 && memcmp(data.data + at, zeros, ZERO_RUN) == 0) return true;
    return false;
}

bool media_jpeg_may_have_zero_run(const media_jpeg_scan *scan) {
    for (size_t i = 0; i < scan->block_count; i++) {
        const uint8_t *table = scan->ac_tables[scan->blocks[i].ac_table];
        if (!table || table[LONGEST_CODE] != END_OF_BLOCK) return false;
    }
    return true;
}

static media_scan_verdict check_interval(const scanner *s, size_t mcu_count, size_t size,
                                         size_t max_stray) {
    bit_reader reader = {.next = s->interval};
    if (!take_mcus(s, &reader, mcu_count, size)) return MEDIA_SCAN_DAMAGED;
    size_t used = bytes_used(s, &reader);
    if (media_jpeg_has_zero_run((besra_bytes){s->interval, used}) &&
        !media_jpeg_may_have_zero_run(s->scan))
        return MEDIA_SCAN_DAMAGED;
    if (used == size) return MEDIA_SCAN_EXACT;
    while (size > used && s->interval[size - 1] == 0 && s->interval[used - 1] != 0) size--;
    bool is_sound = used == size || (size - used <= max_stray && is_rest_stray(s, reader, size));
    return is_sound ? MEDIA_SCAN_SOUND : MEDIA_SCAN_DAMAGED;
}

/* Copies the data up to the next marker, without the zero that follows each 0xff. Returns the
 * marker's code, or 0 at the end of the file. */
static int take_interval(besra_bytes *rest, uint8_t *to, size_t *size) {
    *size = 0;
    while (rest->size > 0) {
        const uint8_t *mark = memchr(rest->data, 0xff, rest->size);
        size_t length = mark ? (size_t)(mark - rest->data) : rest->size;
        memcpy(to + *size, rest->data, length);
        *size += length;
        while (length < rest->size && rest->data[length] == 0xff) length++;
        if (length == rest->size) break;
        int marker = rest->data[length];
        *rest = (besra_bytes){rest->data + length + 1, rest->size - length - 1};
        if (marker) return marker;
        to[(*size)++] = 0xff;
    }
    return 0;
}

static media_scan_verdict check_intervals(scanner *s, besra_bytes *rest) {
    const media_jpeg_scan *scan = s->scan;
    for (size_t i = 0; i < scan->block_count; i++) {
        size_t dc = scan->blocks[i].dc_table;
        size_t ac = scan->blocks[i].ac_table;
        if (!build_table(scan->dc_tables[dc], true, &s->dc[dc]) ||
            !build_table(scan->ac_tables[ac], false, &s->ac[ac]))
            return MEDIA_SCAN_DAMAGED;
    }
    media_scan_verdict worst = MEDIA_SCAN_EXACT;
    size_t left = scan->mcu_count;
    for (int number = 0; left > 0 && worst != MEDIA_SCAN_DAMAGED; number++) {
        size_t mcu_count = scan->restart_interval ? BESRA_MIN(scan->restart_interval, left) : left;
        left -= mcu_count;
        size_t size;
        int marker = take_interval(rest, s->interval, &size);
        memset(s->interval + size, 0, PADDING);
        if (left && marker != FIRST_RESTART + number % RESTART_MARKERS) return MEDIA_SCAN_DAMAGED;
        if (!left && marker != END_OF_IMAGE) worst = MEDIA_SCAN_SOUND;
        media_scan_verdict verdict =
            check_interval(s, mcu_count, size, left ? STRAY_BEFORE_RESTART : STRAY_BEFORE_END);
        if (verdict < worst) worst = verdict;
    }
    return worst;
}

media_scan_verdict media_jpeg_check_scan(const media_jpeg_scan *scan, size_t *size) {
    scanner *s = malloc(sizeof *s + scan->data.size + PADDING);
    if (!s) return MEDIA_SCAN_DAMAGED;
    s->scan = scan;
    for (size_t i = 0; i < MEDIA_JPEG_TABLE_IDS; i++) s->dc[i].symbols = s->ac[i].symbols = NULL;
    besra_bytes rest = scan->data;
    media_scan_verdict verdict = check_intervals(s, &rest);
    *size = scan->data.size - rest.size;
    free(s);
    return verdict;
}
