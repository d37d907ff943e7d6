/* Structs that carry their size, so that programs and libraries of different ages agree. */
#ifndef BESRA_BASE_SIZED_H
#define BESRA_BASE_SIZED_H

#include "base/error.h"

/* Lays the caller's struct over `ours`, which holds the defaults. */
besra_status besra_sized_read(void *ours, size_t our_size, const void *theirs, const char *name,
                              besra_error *error);
/* Item `index` of an array of such structs, whose stride is the first one's size. */
besra_status besra_sized_read_item(void *ours, size_t our_size, const void *array, size_t index,
                                   const char *name, besra_error *error);
/* Fills as much of the caller's struct as both know, and zeroes the rest. */
void besra_sized_write(void *theirs, size_t their_size, const void *ours, size_t our_size);
/* The same, for a struct that begins with struct_size. */
void besra_sized_init(void *theirs, size_t their_size, const void *defaults, size_t our_size);

#endif
