/* Offsets in an arena for buffers of known lifetimes. */
#ifndef BESRA_PLAN_PLACEMENT_H
#define BESRA_PLAN_PLACEMENT_H

#include "base/error.h"
#include "base/region.h"

enum { BESRA_ARENA_ALIGNMENT = 256 };

typedef struct {
    int first, last; /* Times from 0 on, both included. */
} besra_lifetime;

typedef struct {
    besra_lifetime life;
    size_t size;    /* A multiple of the alignment, and not 0. */
    size_t *offset; /* Where the result goes. */
} besra_arena_buffer;

/* Buffers that are alive at the same time get no byte in common. */
besra_status besra_place_buffers(besra_region *scratch, const besra_arena_buffer *buffers,
                                 int count, size_t *arena_size, besra_error *error);

#endif
