/* Many allocations with one lifetime, freed together. A zeroed struct is an empty region. */
#ifndef BESRA_BASE_REGION_H
#define BESRA_BASE_REGION_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    struct besra_region_block *blocks;
    char *next;
    size_t left;
} besra_region;

/* Zeroed and aligned to 64 bytes from 256 bytes up. NULL if memory ran out or the size overflows.
 */
void *besra_region_alloc(besra_region *region, size_t count, size_t size);
/* The same, but aligned to 64 bytes however small it is. */
void *besra_region_alloc_aligned(besra_region *region, size_t count, size_t size);
/* A copy with a zero byte after it, so that text becomes a string. */
void *besra_region_copy(besra_region *region, const void *data, size_t size);
char *besra_region_format(besra_region *region, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* It takes a step for each large allocation. */
bool besra_region_contains(const besra_region *region, const void *address);
/* Takes over all that `other` holds, and leaves it empty. */
void besra_region_adopt(besra_region *region, besra_region *other);
void besra_region_free(besra_region *region);

#define BESRA_NEW(region, type, count) ((type *)besra_region_alloc(region, count, sizeof(type)))

#endif
