#include "base/fingerprint.h"

#include <endian.h>
#include <errno.h>
#include <openssl/evp.h>
#include <unistd.h>

#include "base/portable.h"

enum { READ_BYTES = 1 << 15 };

static bool start(besra_hasher *hasher) {
    if (!hasher->context && !hasher->has_failed) {
        hasher->context = EVP_MD_CTX_new();
        hasher->has_failed =
            !hasher->context || !EVP_DigestInit_ex(hasher->context, EVP_sha256(), NULL);
    }
    return !hasher->has_failed;
}

void besra_hasher_add(besra_hasher *hasher, const void *data, size_t size) {
    if (start(hasher) && !EVP_DigestUpdate(hasher->context, data, size)) hasher->has_failed = true;
}

void besra_hasher_add_file(besra_hasher *hasher, int file, uint64_t size) {
    char block[READ_BYTES];
    uint64_t done = 0;
    while (done < size && !hasher->has_failed) {
        ssize_t count = pread(file, block, BESRA_MIN(sizeof block, size - done), (off_t)done);
        if (count == 0) return;
        if (count < 0) {
            hasher->has_failed = errno != EINTR;
            continue;
        }
        besra_hasher_add(hasher, block, (size_t)count);
        done += (uint64_t)count;
    }
}

bool besra_hasher_read(besra_hasher *hasher, const char *suffix, besra_fingerprint *out) {
    uint64_t words[EVP_MAX_MD_SIZE / sizeof(uint64_t)] = {0};
    EVP_MD_CTX *copy = start(hasher) ? EVP_MD_CTX_new() : NULL;
    bool is_read = copy && EVP_MD_CTX_copy_ex(copy, hasher->context) &&
                   EVP_DigestUpdate(copy, suffix, strlen(suffix)) &&
                   EVP_DigestFinal_ex(copy, (unsigned char *)words, NULL);
    EVP_MD_CTX_free(copy);
    *out = (besra_fingerprint){.high = be64toh(words[0]), .low = be64toh(words[1])};
    return is_read;
}

void besra_hasher_free(besra_hasher *hasher) {
    EVP_MD_CTX_free(hasher->context);
    *hasher = (besra_hasher){0};
}

static bool finish(besra_hasher *hasher, besra_fingerprint *out) {
    bool is_read = besra_hasher_read(hasher, "", out);
    besra_hasher_free(hasher);
    return is_read;
}

bool besra_fingerprint_bytes(const void *data, size_t size, besra_fingerprint *out) {
    besra_hasher hasher = {0};
    besra_hasher_add(&hasher, data, size);
    return finish(&hasher, out);
}

bool besra_fingerprint_file(int file, besra_fingerprint *out) {
    besra_hasher hasher = {0};
    besra_hasher_add_file(&hasher, file, UINT64_MAX);
    return finish(&hasher, out);
}
