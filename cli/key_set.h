/* A set of names or files, kept as 64-bit hashes so that a long job's memory stays small. */
#ifndef CLI_KEY_SET_H
#define CLI_KEY_SET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Resume files hold these, so the function cannot change. Chain texts by passing the last hash. */
uint64_t cli_hash(uint64_t before, const char *text);
/* The same for every path that leads to one file, and 0 if there is no such file. */
uint64_t cli_file_key(const char *path);

/* Start from zeros, and free `keys`. It cannot hold 0. */
typedef struct {
    uint64_t *keys;
    size_t count, capacity;
} cli_key_set;

bool cli_key_set_has(const cli_key_set *set, uint64_t key);
/* False if it was there already. */
bool cli_key_set_add(cli_key_set *set, uint64_t key);

#endif
