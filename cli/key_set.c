#include "cli/key_set.h"

#include <sys/stat.h>

#include "cli/memory.h"

static uint64_t mix(uint64_t value) {
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

uint64_t cli_hash(uint64_t before, const char *text) {
    do before = mix(before + 1 + (uint8_t)*text);
    while (*text++);
    return before ? before : 1;
}

uint64_t cli_file_key(const char *path) {
    struct stat found;
    return stat(path, &found) == 0 ? cli_hash(mix(found.st_dev) ^ found.st_ino, "") : 0;
}

static uint64_t *place_of(const cli_key_set *set, uint64_t key) {
    size_t at = key % set->capacity;
    while (set->keys[at] && set->keys[at] != key) at = (at + 1) % set->capacity;
    return &set->keys[at];
}

bool cli_key_set_has(const cli_key_set *set, uint64_t key) {
    return set->capacity && *place_of(set, key);
}

bool cli_key_set_add(cli_key_set *set, uint64_t key) {
    if (!key || cli_key_set_has(set, key)) return false;
    if (5 * set->count >= 4 * set->capacity) {
        cli_key_set larger = {NULL, set->count, CLI_MAX(64, 2 * set->capacity)};
        larger.keys = cli_allocate(larger.capacity, sizeof *larger.keys);
        for (size_t i = 0; i < set->capacity; i++)
            if (set->keys[i]) *place_of(&larger, set->keys[i]) = set->keys[i];
        free(set->keys);
        *set = larger;
    }
    *place_of(set, key) = key;
    set->count++;
    return true;
}
