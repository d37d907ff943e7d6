/* An expression, interpreted: a thread takes a run of neighbouring elements through all of its
 * instructions. Registers cannot be indexed, so each thread keeps its results in slots of shared
 * memory. */
#include "cuda/expression_params.h"
#include "cuda/kernels/activate.cuh"
#include "cuda/kernels/early_start.cuh"

__device__ __noinline__ float rare_combination(int kind, float a, float b) {
    return besra_combine_reals(kind, a, b);
}

template <int LANES> struct Interpreter {
    using Run = Piece<float, LANES>;
    static constexpr int loads_in_flight = 4;

    const besra_expression_params &p;
    int index[BESRA_EXPRESSION_RANK];
    char *slots;

    BESRA_DEVICE Interpreter(const besra_expression_params &params, int item) : p(params) {
        extern __shared__ __align__(16) char shared[];
        slots = shared + threadIdx.x * sizeof(Run);
#pragma unroll
        for (int axis = 0; axis < BESRA_EXPRESSION_RANK - 1; axis++)
            index[axis] = take_remainder(item, p.dims[axis]);
        index[BESRA_EXPRESSION_RANK - 1] = item;
    }

    BESRA_DEVICE Run &slot(int number) const {
        return *reinterpret_cast<Run *>(slots + number * (BESRA_EXPRESSION_BLOCK * sizeof(Run)));
    }

    BESRA_DEVICE char *address_in(const besra_expression_operand &operand) const {
        int offset = 0;
#pragma unroll
        for (int axis = 0; axis < BESRA_EXPRESSION_RANK; axis++)
            offset += index[axis] * operand.strides[axis];
        return static_cast<char *>(operand.data) + (int64_t)offset * operand.element_bytes;
    }

    template <class Make> static BESRA_DEVICE void each_lane(Run &x, Make make) {
#pragma unroll
        for (int i = 0; i < LANES; i++) x.at[i] = make(i);
    }

    /* A load without a branch or a conversion, so that the next need not wait for it. Less than a
     * word comes with the rest of its word. */
    struct Load {
        uint4 bits = {};
        int shift;

        BESRA_DEVICE void start(const besra_expression_operand &from, const char *address) {
            int bytes = from.strides[0] ? LANES * from.element_bytes : from.element_bytes;
            int skew = reinterpret_cast<uintptr_t>(address) % 4;
            shift = 8 * skew;
            if (LANES == 4 && bytes == 16) bits = *reinterpret_cast<const uint4 *>(address);
            if (LANES > 1 && bytes == 8)
                reinterpret_cast<uint2 &>(bits) = *reinterpret_cast<const uint2 *>(address);
            if (LANES == 1 || bytes <= 4)
                bits.x = *reinterpret_cast<const unsigned *>(address - skew);
        }

        BESRA_DEVICE Run finish(const besra_expression_operand &from) const {
            unsigned words[4] = {bits.x >> shift, bits.y, bits.z, bits.w};
            Run run;
            each_lane(run, [&](int i) {
                float narrow = __ushort_as_half(words[i / 2] >> i % 2 * 16);
                return from.element_bytes == 4 ? __uint_as_float(words[i]) : narrow;
            });
            if (from.element_bytes == 1) run.at[0] = (words[0] & 0xff) != 0;
            each_lane(run, [&](int i) { return from.strides[0] ? run[i] : run[0]; });
            return run;
        }
    };

    BESRA_DEVICE void load_inputs() const {
        int end = p.input_count;
#pragma unroll 1
        for (int first = 0; first < end; first += loads_in_flight) {
            Load loads[loads_in_flight];
#pragma unroll
            for (int i = 0; i < loads_in_flight; i++)
                if (first + i < end)
                    loads[i].start(p.inputs[first + i], address_in(p.inputs[first + i]));
#pragma unroll
            for (int i = 0; i < loads_in_flight; i++)
                if (first + i < end)
                    slot(p.inputs[first + i].slot) = loads[i].finish(p.inputs[first + i]);
        }
    }

    static BESRA_DEVICE void activate(const besra_activation &f, Run &x) {
        if (f.kind == BESRA_ACT_CLAMP)
            each_lane(x, [&](int i) { return clamp(x[i], f.a, f.b); });
        else if (f.kind == BESRA_ACT_SIGMOID)
            each_lane(x, [&](int i) { return fast_inverse(1 + expf(-x[i])); });
        else if (f.kind == BESRA_ACT_LOG)
            each_lane(x, [&](int i) { return logf(x[i]); });
        else
            each_lane(x, [&](int i) { return any_activation(f, x[i]); });
    }

    BESRA_DEVICE void compute(const besra_expression_instruction &instruction) const {
        Run x = slot(instruction.operands[0]), y = slot(instruction.operands[1]);
        if (instruction.kind <= BESRA_BINARY_SUBTRACT) {
            float sign = instruction.kind == BESRA_BINARY_ADD ? 1 : -1;
            bool multiplies = instruction.kind == BESRA_BINARY_MULTIPLY;
            each_lane(x, [&](int i) { return multiplies ? x[i] * y[i] : fmaf(sign, y[i], x[i]); });
        } else if (instruction.kind == BESRA_BINARY_DIVIDE) {
            each_lane(x, [&](int i) { return x[i] / y[i]; });
        } else if (instruction.kind < BESRA_BINARY_COUNT) {
            each_lane(x, [&](int i) { return rare_combination(instruction.kind, x[i], y[i]); });
        } else if (instruction.kind == BESRA_INSTRUCTION_SELECT) {
            Run z = slot(instruction.operands[2]);
            each_lane(x, [&](int i) { return x[i] != 0 ? y[i] : z[i]; });
        }
        if (instruction.activation != BESRA_ACT_NONE)
            activate({instruction.activation, instruction.a, instruction.b}, x);
        slot(instruction.slot) = x;
    }

    BESRA_DEVICE void store(const besra_expression_operand &to) const {
        Run x = slot(to.slot);
        char *address = address_in(to);
        if (to.element_bytes == 2) Piece<half, LANES>::of(x.at).store(address, 0, LANES);
        if (to.element_bytes == 4) x.store(address, 0, LANES);
    }

    BESRA_DEVICE void run() const {
#pragma unroll 1
        for (int i = 0; i < p.number_count; i++)
            each_lane(slot(p.instructions[i].slot), [&](int) { return p.instructions[i].a; });
        start_next_and_await_earlier_kernels();
        load_inputs();
        besra_expression_instruction next = p.instructions[p.number_count];
#pragma unroll 1
        for (int i = p.number_count; i < p.instruction_count; i++) {
            besra_expression_instruction instruction = next;
            next = p.instructions[i + 1];
            compute(instruction);
        }
#pragma unroll 2
        for (int i = 0; i < p.output_count; i++) store(p.outputs[i]);
    }
};

/* Read in their place, the parameters would miss the constant cache line after line. This copy
 * takes one trip to memory. */
BESRA_DEVICE const besra_expression_params &in_shared_memory(const besra_expression_params &p) {
    constexpr int count = sizeof p / sizeof(uint2);
    constexpr int loads = (count + BESRA_EXPRESSION_BLOCK - 1) / BESRA_EXPRESSION_BLOCK;
    __shared__ __align__(16) uint2 copy[loads * BESRA_EXPRESSION_BLOCK];
    static_assert(sizeof copy <= BESRA_EXPRESSION_STATIC_BYTES);
    uintptr_t from = reinterpret_cast<uintptr_t>(&p);
    /* The constant cache would serve the threads one by one, so the address's kind is hidden. */
    asm volatile("" : "+l"(from));
    uint2 words[loads];
#pragma unroll
    for (int i = 0; i < loads; i++)
        words[i] = reinterpret_cast<const uint2 *>(
            from)[min((int)threadIdx.x + i * BESRA_EXPRESSION_BLOCK, count - 1)];
#pragma unroll
    for (int i = 0; i < loads; i++) copy[threadIdx.x + i * BESRA_EXPRESSION_BLOCK] = words[i];
    __syncthreads();
    return *reinterpret_cast<const besra_expression_params *>(copy);
}

#define KERNEL(lanes)                                                                              \
    BESRA_KERNEL(BESRA_EXPRESSION_BLOCK)                                                           \
    expression_x##lanes(const __grid_constant__ besra_expression_params p) {                       \
        unsigned item = blockIdx.x * BESRA_EXPRESSION_BLOCK + threadIdx.x;                         \
        const besra_expression_params &own = in_shared_memory(p);                                  \
        if (item < (unsigned)p.item_count) Interpreter<lanes>(own, item).run();                    \
    }
BESRA_EXPRESSION_LANES(KERNEL)
