/* OpenSSL 3 prefers its EVP interface, but starting that costs every short job 3 ms. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include "base/fingerprint.h"

#include <endian.h>
#include <errno.h>
#include <unistd.h>

#include "base/portable.h"

enum { READ_BYTES = 1 << 15 };

besra_hasher besra_hasher_start(void) {
    besra_hasher hasher;
    SHA256_Init(&hasher.state);
    return hasher;
}

void besra_hasher_add(besra_hasher *hasher, const void *data, size_t size) {
    SHA256_Update(&hasher->state, data, size);
}

bool besra_hasher_add_file(besra_hasher *hasher, int file, uint64_t size) {
    char block[READ_BYTES];
    uint64_t done = 0;
    while (done < size) {
        ssize_t count = pread(file, block, BESRA_MIN(sizeof block, size - done), (off_t)done);
        if (count < 0 && errno == EINTR) continue;
        if (count <= 0) return count == 0;
        besra_hasher_add(hasher, block, (size_t)count);
        done += (uint64_t)count;
    }
    return true;
}

besra_fingerprint besra_hasher_read(const besra_hasher *hasher) {
    uint64_t words[SHA256_DIGEST_LENGTH / sizeof(uint64_t)];
    SHA256_CTX state = hasher->state;
    SHA256_Final((unsigned char *)words, &state);
    return (besra_fingerprint){.high = be64toh(words[0]), .low = be64toh(words[1])};
}

besra_fingerprint besra_fingerprint_text(const char *text) {
    besra_hasher hasher = besra_hasher_start();
    besra_hasher_add(&hasher, text, strlen(text));
    return besra_hasher_read(&hasher);
}

bool besra_fingerprint_file(int file, besra_fingerprint *out) {
    besra_hasher hasher = besra_hasher_start();
    bool is_read = besra_hasher_add_file(&hasher, file, UINT64_MAX);
    *out = besra_hasher_read(&hasher);
    return is_read;
}
