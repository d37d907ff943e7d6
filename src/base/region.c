#include "base/region.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { CACHE_LINE = 64, SMALL_ALIGNMENT = 16, LARGE_SIZE = 256, SHARED_BLOCK_SIZE = 16384 };

struct besra_region_block {
    struct besra_region_block *next;
    size_t size; /* From the start of this header. */
};

/* Huge pages are faster to get and to reach, where the system grants them on request. */
static void prefer_huge_pages(char *start, size_t size) {
    const size_t huge = (size_t)2 << 20, before = -(uintptr_t)start % huge;
    if (size >= before + huge)
        madvise(start + before, (size - before) / huge * huge, MADV_HUGEPAGE);
}

static char *add_block(besra_region *region, size_t size) {
    struct besra_region_block *block = calloc(1, sizeof *block + CACHE_LINE + size);
    if (!block) return NULL;
    block->size = sizeof *block + CACHE_LINE + size;
    block->next = region->blocks;
    region->blocks = block;
    char *start = (char *)(block + 1);
    prefer_huge_pages(start, size);
    return start + (CACHE_LINE - (uintptr_t)start % CACHE_LINE);
}

void *besra_region_alloc(besra_region *region, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) return NULL;
    if (bytes >= LARGE_SIZE) return add_block(region, bytes);
    bytes = (bytes / SMALL_ALIGNMENT + 1) * SMALL_ALIGNMENT;
    if (bytes > region->left) {
        char *block = add_block(region, SHARED_BLOCK_SIZE);
        if (!block) return NULL;
        region->next = block;
        region->left = SHARED_BLOCK_SIZE;
    }
    region->left -= bytes;
    region->next += bytes;
    return region->next - bytes;
}

void *besra_region_alloc_aligned(besra_region *region, size_t count, size_t size) {
    size_t least_count = (LARGE_SIZE + size - 1) / size;
    return besra_region_alloc(region, count > least_count ? count : least_count, size);
}

void *besra_region_copy(besra_region *region, const void *data, size_t size) {
    char *copy = size < SIZE_MAX ? besra_region_alloc(region, size + 1, 1) : NULL;
    if (copy && size) memcpy(copy, data, size);
    return copy;
}

char *besra_region_format(besra_region *region, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : besra_region_alloc(region, (size_t)length + 1, 1);
    if (!text) return NULL;
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

bool besra_region_contains(const besra_region *region, const void *address) {
    for (const struct besra_region_block *block = region->blocks; block; block = block->next)
        if ((uintptr_t)address - (uintptr_t)block < block->size) return true;
    return false;
}

void besra_region_free(besra_region *region) {
    while (region->blocks) {
        struct besra_region_block *next = region->blocks->next;
        free(region->blocks);
        region->blocks = next;
    }
    *region = (besra_region){0};
}

void besra_region_adopt(besra_region *region, besra_region *other) {
    struct besra_region_block **end = &other->blocks;
    while (*end) end = &(*end)->next;
    *end = region->blocks;
    region->blocks = other->blocks;
    *other = (besra_region){0};
}
