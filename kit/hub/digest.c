/* SHA-256 and SHA-1, as FIPS 180-4 defines them. */
#include "hub/digest.h"

#include <sys/stat.h>
#include <unistd.h>

enum { BLOCK = 64 };

typedef struct {
    size_t digits;
    uint32_t state[8];
    uint8_t block[BLOCK];
    uint64_t size;
} hasher;

static uint32_t rotate(uint32_t value, int right) { return value >> right | value << (32 - right); }

static void mix_sha256(uint32_t *state, uint32_t *w) {
    static const uint32_t rounds[64] = {
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4,
        0xab1c5ed5, 0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe,
        0x9bdc06a7, 0xc19bf174, 0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f,
        0x4a7484aa, 0x5cb0a9dc, 0x76f988da, 0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7,
        0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967, 0x27b70a85, 0x2e1b2138, 0x4d2c6dfc,
        0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85, 0xa2bfe8a1, 0xa81a664b,
        0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070, 0x19a4c116,
        0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7,
        0xc67178f2};
    for (int i = 16; i < 64; i++)
        w[i] = w[i - 16] + w[i - 7] +
               (rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3) +
               (rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10);
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3], e = state[4], f = state[5],
             g = state[6], h = state[7];
    for (int i = 0; i < 64; i++) {
        uint32_t first = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) +
                         rounds[i] + w[i];
        uint32_t second =
            (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
    }
    const uint32_t mixed[] = {a, b, c, d, e, f, g, h};
    for (int i = 0; i < 8; i++) state[i] += mixed[i];
}

static void mix_sha1(uint32_t *state, uint32_t *w) {
    for (int i = 16; i < 80; i++) w[i] = rotate(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 31);
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
    for (int i = 0; i < 80; i++) {
        uint32_t round = i < 20   ? ((b & c) | (~b & d)) + 0x5a827999
                         : i < 40 ? (b ^ c ^ d) + 0x6ed9eba1
                         : i < 60 ? ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc
                                  : (b ^ c ^ d) + 0xca62c1d6;
        uint32_t next = rotate(a, 27) + round + e + w[i];
        e = d, d = c, c = rotate(b, 2), b = a, a = next;
    }
    const uint32_t mixed[] = {a, b, c, d, e};
    for (int i = 0; i < 5; i++) state[i] += mixed[i];
}

static hasher begin(size_t digits) {
    if (digits == HUB_SHA1_DIGITS)
        return (hasher){digits, {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}};
    return (hasher){digits,
                    {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c,
                     0x1f83d9ab, 0x5be0cd19}};
}

static void add(hasher *hash, const void *data, size_t size) {
    for (const uint8_t *from = data; size > 0;) {
        size_t used = hash->size % BLOCK, taken = size < BLOCK - used ? size : BLOCK - used;
        memcpy(hash->block + used, from, taken);
        from += taken, size -= taken, hash->size += taken;
        if (used + taken < BLOCK) return;
        uint32_t words[80] = {0};
        for (int i = 0; i < BLOCK; i++) words[i / 4] = words[i / 4] << 8 | hash->block[i];
        (hash->digits == HUB_SHA1_DIGITS ? mix_sha1 : mix_sha256)(hash->state, words);
    }
}

static hub_digest finish(hasher *hash) {
    uint64_t bits = hash->size * 8;
    add(hash, "\x80", 1);
    while (hash->size % BLOCK != BLOCK - sizeof bits) add(hash, "", 1);
    for (int shift = 56; shift >= 0; shift -= 8) add(hash, &(uint8_t){(uint8_t)(bits >> shift)}, 1);
    hub_digest digest = {""};
    for (size_t i = 0; i < hash->digits / 8; i++)
        snprintf(digest.text + 8 * i, 9, "%08x", hash->state[i]);
    return digest;
}

hub_digest hub_sha256(const char *text) {
    hasher hash = begin(HUB_SHA256_DIGITS);
    add(&hash, text, strlen(text));
    return finish(&hash);
}

bool hub_digest_file(int file, size_t digits, hub_digest *digest) {
    hasher hash = begin(digits);
    char buffer[1 << 15];
    struct stat found;
    if (fstat(file, &found) != 0) return false;
    if (digits == HUB_SHA1_DIGITS)
        add(&hash, buffer,
            (size_t)snprintf(buffer, sizeof buffer, "blob %lld", (long long)found.st_size) + 1);
    for (off_t at = 0; at < found.st_size;) {
        ssize_t size = pread(file, buffer, sizeof buffer, at);
        if (size <= 0) return false;
        add(&hash, buffer, (size_t)size);
        at += size;
    }
    *digest = finish(&hash);
    return true;
}
