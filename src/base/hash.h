/* A fast hash for keys in memory. It differs between processors, so it is never stored. */
#ifndef BESRA_BASE_HASH_H
#define BESRA_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

uint64_t besra_hash_word(uint64_t seed, uint64_t word);
uint64_t besra_hash_bytes(uint64_t seed, const void *data, size_t size);

#endif
