#include "import/protobuf.h"

static besra_bytes take(besra_builder *b, besra_bytes *from, uint64_t size) {
    if (size > from->size)
        BESRA_BUILD_FAIL(b, BESRA_ERR_MALFORMED,
                         "a field needs %llu bytes where %zu are left. Is the download complete?",
                         (unsigned long long)size, from->size);
    besra_bytes taken = {from->data, (size_t)size};
    *from = (besra_bytes){from->data + size, from->size - (size_t)size};
    return taken;
}

static uint64_t take_number(besra_builder *b, besra_bytes *from, besra_wire_type type) {
    uint64_t value = 0;
    if (type != BESRA_WIRE_VARINT) {
        besra_bytes bits = take(b, from, type == BESRA_WIRE_32 ? 4 : 8);
        memcpy(&value, bits.data, bits.size);
        return value;
    }
    for (int shift = 0; shift < 64; shift += 7) {
        uint8_t byte = *take(b, from, 1).data;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return value;
    }
    BESRA_BUILD_FAIL(b, BESRA_ERR_MALFORMED, "a number has over 64 bits; the file is damaged");
}

bool besra_wire_next(besra_builder *b, besra_bytes *message, besra_wire_field *field) {
    if (message->size == 0) return false;
    uint64_t tag = take_number(b, message, BESRA_WIRE_VARINT), type = tag & 7;
    if (tag < 8 || (type > BESRA_WIRE_BYTES && type != BESRA_WIRE_32))
        BESRA_BUILD_FAIL(
            b, BESRA_ERR_MALFORMED,
            "a field has the tag %llu, which protobuf does not have; the file is damaged",
            (unsigned long long)tag);
    *field = (besra_wire_field){.number = tag >> 3, .type = (besra_wire_type)type};
    if (type == BESRA_WIRE_BYTES)
        field->bytes = take(b, message, take_number(b, message, BESRA_WIRE_VARINT));
    else
        field->value = take_number(b, message, field->type);
    return true;
}

bool besra_wire_next_of(besra_builder *b, besra_bytes *message, uint64_t number,
                        besra_wire_field *field) {
    while (besra_wire_next(b, message, field))
        if (field->number == number) return true;
    return false;
}

int64_t besra_wire_count(besra_builder *b, besra_bytes message, uint64_t number) {
    int64_t count = 0;
    for (besra_wire_field field; besra_wire_next_of(b, &message, number, &field);) count++;
    return count;
}

besra_wire_field besra_wire_find(besra_builder *b, besra_bytes message, uint64_t number) {
    besra_wire_field last = {0};
    for (besra_wire_field field; besra_wire_next_of(b, &message, number, &field);) last = field;
    return last;
}

const char *besra_wire_text(besra_builder *b, besra_bytes message, uint64_t number) {
    besra_bytes bytes = besra_wire_find(b, message, number).bytes;
    if (bytes.size == 0) return "";
    return memcpy(BESRA_BUILD_NEW(b, char, (int64_t)bytes.size + 1), bytes.data, bytes.size);
}

bool besra_wire_next_number(besra_builder *b, besra_wire_numbers *numbers, uint64_t *value) {
    while (numbers->packed.size == 0) {
        besra_wire_field field;
        if (!besra_wire_next_of(b, &numbers->message, numbers->number, &field)) return false;
        numbers->packed = field.bytes;
        *value = field.value;
        if (field.type != BESRA_WIRE_BYTES) return true;
    }
    *value = take_number(b, &numbers->packed, numbers->type);
    return true;
}

int64_t besra_wire_count_numbers(besra_builder *b, besra_wire_numbers numbers) {
    int64_t count = 0;
    for (uint64_t value; besra_wire_next_number(b, &numbers, &value);) count++;
    return count;
}
