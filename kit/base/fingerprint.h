/* What tells one content from another: the first 128 bits of its SHA-256. */
#ifndef BESRA_KIT_BASE_FINGERPRINT_H
#define BESRA_KIT_BASE_FINGERPRINT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t high, low;
} besra_fingerprint;

/* A fingerprint in the making. Start from zeros. A failure shows when it is read. */
typedef struct {
    struct evp_md_ctx_st *context;
    bool has_failed;
} besra_hasher;

void besra_hasher_add(besra_hasher *hasher, const void *data, size_t size);
/* Adds a file's first `size` bytes, or all if it has fewer. */
void besra_hasher_add_file(besra_hasher *hasher, int file, uint64_t size);
/* Of all that was added so far, and then `suffix`, which is not added. More may follow. */
bool besra_hasher_read(besra_hasher *hasher, const char *suffix, besra_fingerprint *out);
void besra_hasher_free(besra_hasher *hasher);

bool besra_fingerprint_bytes(const void *data, size_t size, besra_fingerprint *out);
bool besra_fingerprint_file(int file, besra_fingerprint *out);

static inline bool besra_fingerprints_equal(besra_fingerprint a, besra_fingerprint b) {
    return a.high == b.high && a.low == b.low;
}

#endif
