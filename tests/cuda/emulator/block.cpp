/* Runs a launch, block after block. Each thread is a fiber, which runs until it must wait for
 * others. So lanes and warps drift as far apart as their barriers allow, and a missing one shows.
 * Successive launches take their blocks and warps in opposite orders. */
#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "emulator.h"

/* Pushes the registers that the System V ABI preserves, and pops those of another stack. */
extern "C" void switch_stacks(void **from, void *to);
asm(R"(.text
.local switch_stacks
switch_stacks:
    .irp r, rbp, rbx, r12, r13, r14, r15
    push %\r
    .endr
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    .irp r, r15, r14, r13, r12, rbx, rbp
    pop %\r
    .endr
    ret)");

namespace emulator {
Place place;

namespace {
constexpr int SAVED_REGISTERS = 6;
constexpr size_t STACK_BYTES = (32 << 10) + 320; /* The odd part spreads them over the cache. */
constexpr size_t MOST_PARAMETER_BYTES = 4096;

enum class State { READY, IN_WARP, AT_BARRIER, AWAITING_KERNEL, ENDED };

struct Copy {
    char *to;
    const void *from;
    int bytes, group;
    unsigned size;
};

struct Thread {
    void *stack_pointer;
    State state;
    Collective collective;
    int committed_groups;
    std::vector<Copy> copies;
};

struct Block {
    const Launch *launch;
    Index index;
    bool goes_backwards, is_early;
    int votes, last_votes;
    Thread threads[MOST_THREADS];
    void *operands[MOST_THREADS];
    alignas(64) char parameters[MOST_PARAMETER_BYTES];
    alignas(1024) char shared[MOST_SHARED_BYTES];
    alignas(16) char stacks[MOST_THREADS][STACK_BYTES];
};

Block blocks[2]; /* A launch's, and the first of the next, if that starts early. */
Block *block;
void *scheduler;

Thread &own_thread() { return block->threads[place.thread.x]; }

/* Goes on with the warp's next lane that is ready, or else with the scheduler. */
void switch_from(void **own, unsigned lane, unsigned end) {
    while (lane < end && block->threads[lane].state != State::READY) lane++;
    if (lane == end && own == &scheduler) return;
    place.thread.x = lane;
    switch_stacks(own, lane < end ? block->threads[lane].stack_pointer : scheduler);
}

unsigned warp_end(unsigned thread) {
    return std::min((thread / WARP_SIZE + 1) * WARP_SIZE, place.block_size.x);
}

void wait_as(State state) {
    Thread &thread = own_thread();
    thread.state = state;
    switch_from(&thread.stack_pointer, place.thread.x + 1, warp_end(place.thread.x));
}

void thread_main() {
    block->launch->function->kernel->body(block->parameters);
    block->operands[place.thread.x] = nullptr;
    wait_as(State::ENDED);
}

/* Until each lane has ended, or waits for more than its warp. */
void run_warp(unsigned first) {
    Thread *begin = block->threads + first, *end = block->threads + warp_end(first);
    for (;;) {
        switch_from(&scheduler, first, warp_end(first));
        auto is_in_warp = [](const Thread &thread) { return thread.state == State::IN_WARP; };
        Thread *waiting = std::find_if(begin, end, is_in_warp);
        if (waiting == end) return;
        for (Thread *thread = begin; thread < end; thread++) {
            if (thread->state == State::AWAITING_KERNEL) return;
        }
        for (Thread *thread = begin; thread < end; thread++) {
            if (thread->state == State::ENDED) continue;
            if (!is_in_warp(*thread) || thread->collective != waiting->collective)
                fail("the lanes of a warp wait at different instructions");
            thread->state = State::READY;
        }
        waiting->collective(block->operands + first);
    }
}

int count_threads(State state) {
    return std::count_if(block->threads, block->threads + place.block_size.x,
                         [&](const Thread &thread) { return thread.state == state; });
}

void wake(State state) {
    for (unsigned i = 0; i < place.block_size.x; i++)
        if (block->threads[i].state == state) block->threads[i].state = State::READY;
}

/* Until it has ended, or waits for the kernel ahead. */
void run_block(Block *chosen) {
    block = chosen;
    const Launch &launch = *block->launch;
    place = {{}, block->index, {launch.threads, 1, 1}, launch.grid};
    wake(State::AWAITING_KERNEL);
    unsigned warps = (launch.threads + WARP_SIZE - 1) / WARP_SIZE;
    for (;;) {
        for (unsigned i = 0; i < warps; i++)
            run_warp((block->goes_backwards ? warps - 1 - i : i) * WARP_SIZE);
        if (!count_threads(State::AT_BARRIER)) break;
        if (block->is_early && count_threads(State::AWAITING_KERNEL)) break;
        block->last_votes = std::exchange(block->votes, 0);
        wake(State::AT_BARRIER);
    }
    block = nullptr;
}

void start_block(Block *chosen, uint64_t number) {
    const Launch &launch = *chosen->launch;
    /* Block 0 stays first. It is the one that starts early, and the last often has no work. */
    if (chosen->goes_backwards && number) number = (uint64_t)launch.grid.x * launch.grid.y - number;
    chosen->index = {unsigned(number % launch.grid.x), unsigned(number / launch.grid.x), 0};
    for (unsigned i = 0; i < launch.threads; i++) {
        /* Under the entry lies the place of a return address, which keeps the ABI's alignment. */
        void **entry = reinterpret_cast<void **>(chosen->stacks[i] + STACK_BYTES) - 2;
        *entry = reinterpret_cast<void *>(thread_main);
        Thread &thread = chosen->threads[i];
        thread.stack_pointer = entry - SAVED_REGISTERS;
        thread.state = State::READY;
        thread.copies.clear();
    }
    run_block(chosen);
}

/* Starts the first block. Gives the static shared memory as that has left it. */
std::vector<char> start_launch(Block *chosen, const Launch *launch, bool is_early) {
    static bool goes_backwards;
    const Kernel &kernel = *launch->function->kernel;
    chosen->launch = launch;
    chosen->goes_backwards = goes_backwards = !goes_backwards;
    chosen->is_early = is_early;
    std::copy(launch->parameters.begin(), launch->parameters.end(), chosen->parameters);
    std::fill_n(chosen->operands, MOST_THREADS, nullptr);
    std::fill_n(chosen->shared, launch->shared_bytes, POISON);
    std::fill(kernel.shared_start, kernel.shared_end, POISON);
    start_block(chosen, 0);
    return {kernel.shared_start, kernel.shared_end};
}

void finish_launch(Block *chosen, const std::vector<char> &static_shared) {
    const Launch &launch = *chosen->launch;
    std::copy(static_shared.begin(), static_shared.end(), launch.function->kernel->shared_start);
    chosen->is_early = false;
    run_block(chosen);
    for (uint64_t number = 1; number < (uint64_t)launch.grid.x * launch.grid.y; number++)
        start_block(chosen, number);
}

bool is_within(const void *data, size_t size, const void *start, const void *end) {
    return data >= start && static_cast<const char *>(data) + size <= end;
}

/* For the kernels that are compiled with a call before each access. */
void check_access(const void *data, size_t size) {
    if (is_within(data, size, block->stacks, block + 1)) return;
    if (is_within(data, size, &place, &place + 1)) return;
    const Launch &launch = *block->launch;
    const Kernel &kernel = *launch.function->kernel;
    if (is_within(data, size, block->parameters, block->parameters + kernel.parameter_size) ||
        is_within(data, size, kernel.shared_start, kernel.shared_end) ||
        is_within(data, size, block->shared, block->shared + launch.shared_bytes) ||
        is_allocated(data, size))
        return;
    fail("%zu bytes at %p are not memory that a kernel can reach", size, data);
}
} // namespace

/* A launch that may start early has its first block run up to griddepcontrol.wait before the
 * launch ahead runs, so that it reads stale data if it reads too soon. */
void run_in_a_row(const std::vector<const Launch *> &launches) {
    std::vector<char> static_shared[2];
    for (size_t i = 0; i < launches.size(); i++) {
        size_t own = i % 2, next = 1 - own;
        if (i == 0 || !launches[i]->starts_early)
            static_shared[own] = start_launch(&blocks[own], launches[i], true);
        if (i + 1 < launches.size() && launches[i + 1]->starts_early)
            static_shared[next] = start_launch(&blocks[next], launches[i + 1], true);
        finish_launch(&blocks[own], static_shared[own]);
    }
}

void fail(const char *format, ...) {
    fputs("CUDA emulator: ", stderr);
    if (block)
        fprintf(stderr, "%s, block (%u, %u), thread %u: ", block->launch->function->name,
                place.block.x, place.block.y, place.thread.x);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    abort();
}

int barrier(bool vote) {
    block->votes += vote;
    wait_as(State::AT_BARRIER);
    return block->last_votes;
}

void in_warp(unsigned mask, Collective collective, void *operands) {
    if (mask != ~0u) fail("only whole warps are emulated; the mask is %#x", mask);
    own_thread().collective = collective;
    block->operands[place.thread.x] = operands;
    wait_as(State::IN_WARP);
}

void shuffle(void *const *operands) {
    auto lanes = reinterpret_cast<Shuffle *const *>(operands);
    for (int i = 0; i < WARP_SIZE; i++) {
        if (!lanes[i]) continue;
        const Shuffle *source = lanes[lanes[i]->source];
        lanes[i]->result = source ? source->value : ~uint64_t{0};
    }
}

void ballot(void *const *operands) {
    auto lanes = reinterpret_cast<unsigned *const *>(operands);
    unsigned votes = 0;
    for (int i = 0; i < WARP_SIZE; i++)
        if (lanes[i]) votes |= *lanes[i] << i;
    for (int i = 0; i < WARP_SIZE; i++)
        if (lanes[i]) *lanes[i] = votes;
}

void await_earlier_kernel() {
    if (block->is_early) wait_as(State::AWAITING_KERNEL);
}

char *dynamic_shared() { return block->shared; }

char *shared_at(unsigned address, unsigned size) {
    if (address % size || (size_t)address + size > block->launch->shared_bytes)
        fail("%u bytes at shared address %u are misaligned or out of bounds", size, address);
    return block->shared + address;
}

void copy_async(unsigned to, const void *from, int bytes, unsigned size) {
    if (bytes && ((uintptr_t)from % size || !is_allocated(from, bytes)))
        fail("cp.async reads %p, which is misaligned or out of bounds", from);
    Thread &thread = own_thread();
    thread.copies.push_back({shared_at(to, size), from, bytes, thread.committed_groups, size});
    memset(thread.copies.back().to, POISON, size);
}

void commit_copies() { own_thread().committed_groups++; }

void await_copies(int pending_groups) {
    Thread &thread = own_thread();
    auto copy = thread.copies.begin();
    for (; copy < thread.copies.end(); copy++) {
        if (copy->group >= thread.committed_groups - pending_groups) break;
        memset(copy->to, 0, copy->size);
        memcpy(copy->to, copy->from, copy->bytes);
    }
    thread.copies.erase(thread.copies.begin(), copy);
}
} // namespace emulator

/* The hooks of -fsanitize=kernel-address and -fsanitize=alignment. */
#define ACCESS_HOOKS(size)                                                                         \
    void __asan_load##size##_noabort(void *data) { emulator::check_access(data, size); }           \
    void __asan_store##size##_noabort(void *data) { emulator::check_access(data, size); }

extern "C" {
ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(16)
void __asan_loadN_noabort(void *data, size_t size) { emulator::check_access(data, size); }
void __asan_storeN_noabort(void *data, size_t size) { emulator::check_access(data, size); }
void __asan_handle_no_return() {}

struct SourceLine {
    const char *file;
    unsigned line;
};
void __ubsan_handle_type_mismatch_v1(const SourceLine *at, void *data) {
    emulator::fail("%s:%u: %p is misaligned", at->file, at->line, data);
}
}
