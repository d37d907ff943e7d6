#include "base/hash.h"
#include "import/caffe/file.h"

enum { SLOT_COUNT = 2 * CAFFE_MAX_TOPS };

caffe_index caffe_new_index(besra_builder *b) {
    return (caffe_index){.names = BESRA_BUILD_NEW(b, const char *, SLOT_COUNT),
                         .numbers = BESRA_BUILD_NEW(b, int, SLOT_COUNT)};
}

/* The name's own, or the empty one where it would go. */
static size_t slot_of(caffe_index index, const char *name) {
    size_t slot = besra_hash_bytes(0, name, strlen(name)) % SLOT_COUNT;
    while (index.names[slot] && strcmp(index.names[slot], name) != 0)
        slot = (slot + 1) % SLOT_COUNT;
    return slot;
}

int caffe_index_get(caffe_index index, const char *name) {
    size_t slot = slot_of(index, name);
    return index.names[slot] ? index.numbers[slot] : -1;
}

void caffe_index_set(caffe_index index, const char *name, int number) {
    size_t slot = slot_of(index, name);
    if (!index.names[slot]) index.names[slot] = name;
    index.numbers[slot] = number;
}
