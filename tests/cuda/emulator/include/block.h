/* What a kernel's threads may ask of the emulator. */
#pragma once

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)
namespace emulator {

constexpr int WARP_SIZE = 32;

struct Index {
    unsigned x, y, z;
};

/* Of the thread that runs now. */
struct Place {
    Index thread, block, block_size, grid_size;
};
extern Place place;

/* What translate.py makes of a kernel's head. */
struct Kernel {
    void (*body)(const void *parameters);
    size_t parameter_size;
    int most_threads;
    char *shared_start, *shared_end; /* The static shared memory of its whole module. */
};

/* Prints the fault and the thread, and aborts. */
[[noreturn]] void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Waits for the block's threads that have not ended. Gives how many of them voted true. */
int barrier(bool vote);

/* Waits for the warp's lanes, and calls the function once with the operands of each. Those of a
 * lane that has ended are null. */
using Collective = void (*)(void *const *operands);
void in_warp(unsigned mask, Collective collective, void *operands);

struct Shuffle {
    uint64_t value;
    int source;
    uint64_t result;
};
void shuffle(void *const *operands);
void ballot(void *const *operands); /* On an unsigned: the vote, and then the result. */

/* The fragments of mma.sync, as the PTX ISA lays them out. */
struct Product {
    void *sums;
    unsigned a[4], b[2];
    int halves; /* Of the depth: 1 for sm_75's instructions, 2 for sm_80's. */
};
void multiply_f16(void *const *operands);
void multiply_s8(void *const *operands);

struct Matrices {
    unsigned address, words[4];
};
void load_matrices(void *const *operands);
void load_transposed_matrices(void *const *operands);
void transpose_matrix(void *const *operands); /* On an unsigned. */

/* Shared addresses are offsets in the dynamic shared memory. */
char *dynamic_shared();
char *shared_at(unsigned address, unsigned size);

/* `size` bytes are poisoned at once, and copied only when their group is waited for. Those after
 * the first `bytes` become zero. */
void copy_async(unsigned to, const void *from, int bytes, unsigned size = 16);
void commit_copies();
void await_copies(int pending_groups);

void await_earlier_kernel();

} // namespace emulator
#pragma GCC visibility pop
