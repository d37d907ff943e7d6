#include "base/hash.h"

#include <string.h>

enum { LANES = 4 }; /* Independent chains, which hide the latency of the multiplications. */

/* The finaliser of SplitMix64 (Steele, Lea and Flood, 2014), which is a bijection. */
uint64_t besra_hash_word(uint64_t seed, uint64_t word) {
    uint64_t x = (seed + 0x9e3779b97f4a7c15u) ^ word;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
    x = (x ^ x >> 27) * 0x94d049bb133111ebu;
    return x ^ x >> 31;
}

uint64_t besra_hash_bytes(uint64_t seed, const void *data, size_t size) {
    const char *bytes = data;
    uint64_t lanes[LANES] = {0};
    uint64_t words[LANES];
    size_t done = 0;
    for (; size - done >= sizeof words; done += sizeof words) {
        memcpy(words, bytes + done, sizeof words);
#pragma GCC unroll 4
        for (int i = 0; i < LANES; i++) lanes[i] = besra_hash_word(lanes[i], words[i]);
    }
    memset(words, 0, sizeof words);
    if (done < size) memcpy(words, bytes + done, size - done);
    uint64_t hash = besra_hash_word(seed, size);
    for (int i = 0; i < LANES; i++)
        hash = besra_hash_word(hash, besra_hash_word(lanes[i], words[i]));
    return hash;
}
