/* What tells one content from another: the first 128 bits of its SHA-256. */
#ifndef BESRA_KIT_BASE_FINGERPRINT_H
#define BESRA_KIT_BASE_FINGERPRINT_H

#include <openssl/sha.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t high, low;
} besra_fingerprint;

/* A fingerprint in the making. It holds no resources. */
typedef struct {
    SHA256_CTX state;
} besra_hasher;

besra_hasher besra_hasher_start(void);
void besra_hasher_add(besra_hasher *hasher, const void *data, size_t size);
/* Adds a file's first `size` bytes, or all if it has fewer. On failure errno says why. */
bool besra_hasher_add_file(besra_hasher *hasher, int file, uint64_t size);
/* Of all that was added so far. More may follow. */
besra_fingerprint besra_hasher_read(const besra_hasher *hasher);

besra_fingerprint besra_fingerprint_text(const char *text);
bool besra_fingerprint_file(int file, besra_fingerprint *out);

#endif
