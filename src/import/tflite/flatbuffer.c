#include "import/tflite/flatbuffer.h"

enum { VTABLE_HEADER = 4, LONGEST_TEXT = 1023 };

besra_bytes flat_part(besra_builder *b, besra_bytes buffer, uint64_t at, uint64_t size) {
    BESRA_EXPECT(b, at <= buffer.size && size <= buffer.size - at,
                 "needs %llu bytes from byte %llu, and ends at byte %zu. Is the download complete?",
                 (unsigned long long)size, (unsigned long long)at, buffer.size);
    return (besra_bytes){buffer.data + at, (size_t)size};
}

uint64_t flat_unsigned(besra_builder *b, besra_bytes buffer, uint64_t at, size_t size) {
    uint64_t value = 0;
    memcpy(&value, flat_part(b, buffer, at, size).data, size);
    return value;
}

static int64_t signed_at(flat_table in, uint64_t at, size_t size) {
    int spare_bits = 64 - 8 * (int)size;
    return (int64_t)(flat_unsigned(in.b, in.buffer, at, size) << spare_bits) >> spare_bits;
}

static float real_at(flat_table in, uint64_t at) {
    float value;
    memcpy(&value, flat_part(in.b, in.buffer, at, sizeof value).data, sizeof value);
    return value;
}

/* What the reference at that place points to. */
static flat_table follow(flat_table in, size_t at) {
    in.at = at + flat_unsigned(in.b, in.buffer, at, FLAT_REFERENCE);
    return in;
}

/* 0 if the table lacks the field. */
static size_t place_of(flat_table table, int slot) {
    if (!table.at) return 0;
    uint64_t vtable = table.at - (uint64_t)signed_at(table, table.at, FLAT_INT);
    uint64_t entry = VTABLE_HEADER + (uint64_t)slot * FLAT_SHORT;
    if (entry + FLAT_SHORT > flat_unsigned(table.b, table.buffer, vtable, FLAT_SHORT)) return 0;
    uint64_t offset = flat_unsigned(table.b, table.buffer, vtable + entry, FLAT_SHORT);
    return offset ? table.at + offset : 0;
}

flat_table flat_root(besra_builder *b, besra_bytes buffer) {
    return follow((flat_table){.b = b, .buffer = buffer}, 0);
}

flat_table flat_child(flat_table table, int slot) {
    size_t place = place_of(table, slot);
    table.at = 0;
    return place ? follow(table, place) : table;
}

int64_t flat_int(flat_table table, int slot, size_t size, int64_t fallback) {
    size_t place = place_of(table, slot);
    return place ? signed_at(table, place, size) : fallback;
}

float flat_real(flat_table table, int slot) {
    size_t place = place_of(table, slot);
    return place ? real_at(table, place) : 0;
}

flat_list flat_list_in(flat_table table, int slot, size_t item_size) {
    flat_list list = {.first = flat_child(table, slot), .item_size = item_size};
    if (!list.first.at) return list;
    list.count = (int64_t)flat_unsigned(table.b, table.buffer, list.first.at, FLAT_INT);
    list.first.at += FLAT_INT;
    flat_part(table.b, table.buffer, list.first.at, (uint64_t)list.count * item_size);
    return list;
}

besra_bytes flat_bytes(flat_table table, int slot) {
    flat_list list = flat_list_in(table, slot, FLAT_BYTE);
    return flat_part(table.b, table.buffer, list.first.at, (uint64_t)list.count);
}

const char *flat_text(flat_table table, int slot) {
    besra_bytes bytes = flat_bytes(table, slot);
    size_t length = BESRA_MIN(bytes.size, LONGEST_TEXT);
    return memcpy(BESRA_BUILD_NEW(table.b, char, (int64_t)length + 1), bytes.data, length);
}

/* Lists may share their items, so that a small file could otherwise take long to read. */
static size_t place_in(flat_list list, int64_t index) {
    besra_build_spend(list.first.b, 1);
    BESRA_EXPECT(list.first.b, index >= 0 && index < list.count,
                 "refers to item %lld of a list of %lld; the file is damaged", (long long)index,
                 (long long)list.count);
    return list.first.at + (size_t)index * list.item_size;
}

flat_table flat_table_at(flat_list list, int64_t index) {
    return follow(list.first, place_in(list, index));
}

int64_t flat_int_at(flat_list list, int64_t index) {
    return signed_at(list.first, place_in(list, index), list.item_size);
}

float flat_real_at(flat_list list, int64_t index) {
    return real_at(list.first, place_in(list, index));
}

/* ---- FlexBuffers. Offsets point backwards, and a type's low two bits give a width. */

enum { FLEX_INT = 1, FLEX_UINT = 2, FLEX_FLOAT = 3, FLEX_MAP = 9, FLEX_BOOL = 26 };

static size_t checked_width(besra_builder *b, uint64_t width) {
    BESRA_EXPECT(b, width == 1 || width == 2 || width == 4 || width == 8,
                 "its options are no FlexBuffers map");
    return (size_t)width;
}

static void read_flex_number(flat_table value, size_t width, uint64_t kind, besra_attribute *to) {
    bool is_real = kind == FLEX_FLOAT && width >= sizeof(float);
    if (!is_real && kind != FLEX_INT && kind != FLEX_UINT && kind != FLEX_BOOL) return;
    besra_attribute_resize(value.b, to, 1);
    uint64_t bits = flat_unsigned(value.b, value.buffer, value.at, width);
    double wide;
    memcpy(&wide, &bits, sizeof wide);
    if (is_real)
        besra_attribute_set_real(to, 0,
                                 width == sizeof wide ? (float)wide : real_at(value, value.at));
    else
        besra_attribute_set_int(
            to, 0, kind == FLEX_INT ? signed_at(value, value.at, width) : (int64_t)bits);
}

int flex_read_map(besra_builder *b, besra_bytes buffer, besra_attribute *attributes) {
    BESRA_EXPECT(b, buffer.size >= 2 && buffer.data[buffer.size - 2] >> 2 == FLEX_MAP,
                 "its options are no FlexBuffers map");
    size_t root_width = checked_width(b, buffer.data[buffer.size - 1]);
    size_t width = (size_t)1 << (buffer.data[buffer.size - 2] & 3);
    uint64_t root = buffer.size - 2 - root_width;
    uint64_t values = root - flat_unsigned(b, buffer, root, root_width);
    uint64_t count = flat_unsigned(b, buffer, values - width, width);
    size_t key_width = checked_width(b, flat_unsigned(b, buffer, values - 2 * width, width));
    uint64_t keys = values - 3 * width - flat_unsigned(b, buffer, values - 3 * width, width);
    BESRA_SUPPORT(b, count <= BESRA_MAX_ATTRIBUTES, "has more options than the limit of %d",
                  BESRA_MAX_ATTRIBUTES);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t key = keys + i * key_width;
        key -= flat_unsigned(b, buffer, key, key_width);
        const char *name = (const char *)flat_part(b, buffer, key, 1).data;
        size_t length = strnlen(name, BESRA_MIN(buffer.size - key, LONGEST_TEXT));
        attributes[i] = (besra_attribute){
            .name = memcpy(BESRA_BUILD_NEW(b, char, (int64_t)length + 1), name, length),
            .text = ""};
        uint64_t type = flat_unsigned(b, buffer, values + count * width + i, 1);
        flat_table value = {.b = b, .buffer = buffer, .at = values + i * width};
        read_flex_number(value, width, type >> 2, &attributes[i]);
    }
    return (int)count;
}
