#include "base/checkpoint.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    HEADING_SIZE = sizeof KIT_CHECKPOINT_HEADING "1\n" - 1,
    DIGITS = 16,
    LINE_SIZE = DIGITS + 1,
    FIELDS = sizeof(kit_checkpoint) / sizeof(uint64_t),
    VERSION_1_FIELDS = offsetof(kit_checkpoint, outputs) / sizeof(uint64_t)
};
_Static_assert(KIT_CHECKPOINT_SIZE == HEADING_SIZE + FIELDS * LINE_SIZE, "one line for each field");

static int version_of(const char *text, size_t size) {
    if (size == HEADING_SIZE + VERSION_1_FIELDS * LINE_SIZE)
        return memcmp(text, KIT_CHECKPOINT_HEADING "1\n", HEADING_SIZE) == 0 ? 1 : 0;
    if (size == KIT_CHECKPOINT_SIZE)
        return memcmp(text, KIT_CHECKPOINT_HEADING "2\n", HEADING_SIZE) == 0 ? 2 : 0;
    return 0;
}

int kit_checkpoint_parse(const char *text, size_t size, kit_checkpoint *checkpoint) {
    int version = version_of(text, size);
    if (!version) return 0;
    uint64_t fields[FIELDS] = {0};
    for (size_t i = 0; HEADING_SIZE + i * LINE_SIZE < size; i++) {
        char line[LINE_SIZE + 1] = "";
        memcpy(line, text + HEADING_SIZE + i * LINE_SIZE, LINE_SIZE);
        if (strspn(line, "0123456789abcdef") != DIGITS || line[DIGITS] != '\n') return 0;
        fields[i] = strtoull(line, NULL, 16);
    }
    memcpy(checkpoint, fields, sizeof fields);
    return version;
}

void kit_checkpoint_print(const kit_checkpoint *checkpoint, char text[KIT_CHECKPOINT_SIZE + 1]) {
    uint64_t fields[FIELDS];
    memcpy(fields, checkpoint, sizeof fields);
    snprintf(text, HEADING_SIZE + 1, KIT_CHECKPOINT_HEADING "%d\n", KIT_CHECKPOINT_VERSION);
    for (size_t i = 0; i < FIELDS; i++)
        snprintf(text + HEADING_SIZE + i * LINE_SIZE, LINE_SIZE + 1, "%016" PRIx64 "\n", fields[i]);
}

bool kit_job_is_unfinished(const char *results_path) {
    char path[FILENAME_MAX];
    snprintf(path, sizeof path, "%s" KIT_CHECKPOINT_SUFFIX, results_path);
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) return false;
    char text[KIT_CHECKPOINT_SIZE + 1];
    ssize_t size = read(file, text, sizeof text);
    close(file);
    kit_checkpoint stored;
    return size > 0 && kit_checkpoint_parse(text, (size_t)size, &stored) && !stored.is_finished;
}

void kit_job_forget(const char *results_path) {
    char path[FILENAME_MAX];
    snprintf(path, sizeof path, "%s" KIT_CHECKPOINT_SUFFIX, results_path);
    unlink(path);
}

/* The finaliser of SplitMix64 (Steele, Lea and Flood, 2014), with Stafford's constants. */
static uint64_t mix(uint64_t value) {
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

uint64_t kit_checkpoint_hash(uint64_t before, const char *text) {
    size_t size = strlen(text) + 1;
    uint64_t hash = before;
    for (size_t i = 0; i < size; i++) hash = mix(hash + 1 + (uint8_t)text[i]);
    return hash ? hash : 1;
}
