/* The offsets are those of PKWARE's APPNOTE.TXT, section 4.3. */
#include "import/tflite/zip.h"

#include "base/text.h"
#include "import/tflite/flatbuffer.h"
#include "import/tflite/inflate.h"

enum {
    END_COUNT = 10,
    END_DIRECTORY_SIZE = 12,
    END_DIRECTORY = 16,
    END_COMMENT = 20,
    END_SIZE = 22
};
enum {
    ENTRY_METHOD = 10,
    ENTRY_CRC = 16,
    ENTRY_PACKED_SIZE = 20,
    ENTRY_PLAIN_SIZE = 24,
    ENTRY_NAME_LENGTH = 28,
    ENTRY_EXTRA_LENGTH = 30,
    ENTRY_COMMENT_LENGTH = 32,
    ENTRY_HEADER = 42,
    ENTRY_SIZE = 46
};
enum { HEADER_NAME_LENGTH = 26, HEADER_EXTRA_LENGTH = 28, HEADER_SIZE = 30 };
enum { STORED = 0, DEFLATED = 8 };

typedef struct {
    besra_builder *b;
    besra_bytes file;
    uint64_t start; /* What its offsets count from. */
} archive;

static uint64_t short_at(archive zip, uint64_t at) { return flat_unsigned(zip.b, zip.file, at, 2); }
static uint64_t long_at(archive zip, uint64_t at) { return flat_unsigned(zip.b, zip.file, at, 4); }

/* The record that ends the archive, which only its comment follows. 0 if there is none. */
static uint64_t find_end(archive zip) {
    for (size_t comment = 0; comment <= UINT16_MAX && comment + END_SIZE < zip.file.size;
         comment++) {
        size_t at = zip.file.size - END_SIZE - comment;
        if (!memcmp(zip.file.data + at, "PK\5\6", 4) && short_at(zip, at + END_COMMENT) == comment)
            return at;
    }
    return 0;
}

static uint32_t crc_of(const uint8_t *data, size_t size) {
    const uint32_t polynomial = 0xedb88320;
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= data[i];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? polynomial : 0);
    }
    return ~crc;
}

static char *unpack(archive zip, uint64_t entry, const char *name) {
    besra_builder *b = zip.b;
    uint64_t method = short_at(zip, entry + ENTRY_METHOD);
    uint64_t size = long_at(zip, entry + ENTRY_PLAIN_SIZE);
    BESRA_SUPPORT(b, size <= LITE_MAX_PACKED_TEXT && (method == STORED || method == DEFLATED),
                  "its packed file `%.200s` has %llu bytes by zip's method %llu; expected at most "
                  "%d, stored or deflated",
                  name, (unsigned long long)size, (unsigned long long)method, LITE_MAX_PACKED_TEXT);
    uint64_t header = zip.start + long_at(zip, entry + ENTRY_HEADER);
    uint64_t start = header + HEADER_SIZE + short_at(zip, header + HEADER_NAME_LENGTH) +
                     short_at(zip, header + HEADER_EXTRA_LENGTH);
    besra_bytes bytes = flat_part(b, zip.file, start, long_at(zip, entry + ENTRY_PACKED_SIZE));
    bool is_intact = true;
    if (method == DEFLATED) {
        uint8_t *plain = BESRA_BUILD_NEW(b, uint8_t, (int64_t)size);
        is_intact = besra_inflate(bytes, plain, size);
        bytes = (besra_bytes){plain, size};
    }
    BESRA_EXPECT(b,
                 is_intact && bytes.size == size &&
                     crc_of(bytes.data, size) == long_at(zip, entry + ENTRY_CRC),
                 "its packed file `%.200s` is damaged. Download the model again", name);
    char *text;
    BESRA_BUILD_CHECK(b, besra_text_decode(&b->graph->region, bytes, name, &text, b->error));
    return text;
}

/* Of an archive that has lost its end. */
static bool has_header_of(archive zip, const char *name) {
    size_t length = strlen(name);
    size_t first = zip.file.size - BESRA_MIN(zip.file.size, (size_t)UINT16_MAX);
    for (size_t at = first; at + HEADER_SIZE + length <= zip.file.size; at++)
        if (!memcmp(zip.file.data + at, "PK\3\4", 4) &&
            !memcmp(zip.file.data + at + HEADER_SIZE, name, length))
            return true;
    return false;
}

bool lite_has_cut_text(besra_builder *b, besra_bytes file, const char *name) {
    archive zip = {.b = b, .file = file};
    return !find_end(zip) && has_header_of(zip, name);
}

char *lite_packed_text(besra_builder *b, besra_bytes file, const char *name) {
    archive zip = {.b = b, .file = file};
    uint64_t end = find_end(zip);
    if (!end) return NULL;
    uint64_t entry = end - long_at(zip, end + END_DIRECTORY_SIZE);
    zip.start = entry - long_at(zip, end + END_DIRECTORY);
    for (uint64_t left = short_at(zip, end + END_COUNT); left; left--) {
        besra_bytes own =
            flat_part(b, file, entry + ENTRY_SIZE, short_at(zip, entry + ENTRY_NAME_LENGTH));
        if (own.size == strlen(name) && !memcmp(own.data, name, own.size))
            return unpack(zip, entry, name);
        entry += ENTRY_SIZE + own.size + short_at(zip, entry + ENTRY_EXTRA_LENGTH) +
                 short_at(zip, entry + ENTRY_COMMENT_LENGTH);
    }
    return NULL;
}
