/* An expression, interpreted: a thread takes a run of neighbouring elements through all of its
 * instructions. Registers cannot be indexed, so each thread keeps its results in slots of shared
 * memory. */
#include "cuda/expression_params.h"
#include "cuda/kernels/activate.cuh"

__device__ __noinline__ float rare_combination(int kind, float a, float b) {
    return besra_combine_reals(kind, a, b);
}

template <int LANES> struct Interpreter {
    using Run = Piece<float, LANES>;
    static constexpr int loads_in_flight = LANES > 2 ? 4 : 8;

    const besra_expression_params &p;
    int index[BESRA_EXPRESSION_RANK];
    bool is_real;

    /* Threads past the end repeat the last item, since a layer norm's shuffles need them. */
    BESRA_DEVICE Interpreter(const besra_expression_params &params) : p(params) {
        unsigned number = blockIdx.x * BESRA_EXPRESSION_BLOCK + threadIdx.x;
        is_real = number < (unsigned)p.item_count;
        int item = is_real ? number : p.item_count - 1;
#pragma unroll
        for (int axis = 0; axis < BESRA_EXPRESSION_RANK - 1; axis++)
            index[axis] = take_remainder(item, p.dims[axis]);
        index[BESRA_EXPRESSION_RANK - 1] = item;
    }

    static BESRA_DEVICE Run &slot(int number) {
        extern __shared__ __align__(16) char slots[];
        return reinterpret_cast<Run *>(slots)[number * BESRA_EXPRESSION_BLOCK + threadIdx.x];
    }

    BESRA_DEVICE int offset_in(const besra_expression_operand &operand) const {
        int offset = 0;
#pragma unroll
        for (int axis = 0; axis < BESRA_EXPRESSION_RANK; axis++)
            offset += index[axis] * operand.strides[axis];
        return offset;
    }

    /* It only moves bits, so that the next load need not wait for this one. */
    BESRA_DEVICE void load(const besra_expression_operand &from, Run &bits) const {
        const char *data = static_cast<const char *>(from.data);
        int64_t offset = offset_in(from);
        bool is_run = LANES > 1 && from.strides[0];
        if (is_run && from.type == BESRA_F32) {
            bits = *reinterpret_cast<const Run *>(data + offset * 4);
        } else if (is_run) {
            using Words = Piece<float, (LANES + 1) / 2>;
            Words words = *reinterpret_cast<const Words *>(data + offset * 2);
#pragma unroll
            for (int i = 0; i < Words::lanes; i++) bits.at[i] = words.at[i];
        } else if (from.type == BESRA_F32) {
            bits.at[0] = reinterpret_cast<const float *>(data)[offset];
        } else if (from.type == BESRA_F16) {
            bits.at[0] = __uint_as_float(reinterpret_cast<const uint16_t *>(data)[offset]);
        } else {
            bits.at[0] = __uint_as_float(reinterpret_cast<const uint8_t *>(data)[offset]);
        }
    }

    static BESRA_DEVICE Run as_numbers(const besra_expression_operand &from, const Run &bits) {
        Run run = bits;
        if (from.type == BESRA_F16) {
#pragma unroll
            for (int i = 0; i < LANES; i++)
                run.at[i] = __ushort_as_half(__float_as_uint(bits.at[i / 2]) >> i % 2 * 16);
        }
        if (from.type == BESRA_BOOL) run.at[0] = __float_as_uint(bits.at[0]);
        if (!from.strides[0]) {
#pragma unroll
            for (int i = 1; i < LANES; i++) run.at[i] = run.at[0];
        }
        return run;
    }

    BESRA_DEVICE void load_inputs(int first, int end) const {
#pragma unroll 1
        for (; first < end; first += loads_in_flight) {
            Run bits[loads_in_flight] = {};
#pragma unroll
            for (int i = 0; i < loads_in_flight; i++)
                if (first + i < end) load(p.inputs[first + i], bits[i]);
#pragma unroll
            for (int i = 0; i < loads_in_flight; i++)
                if (first + i < end)
                    slot(p.inputs[first + i].slot) = as_numbers(p.inputs[first + i], bits[i]);
        }
    }

    /* A row is the runs of neighbouring threads. */
    BESRA_DEVICE float row_mean(float sum) const {
        for (int distance = p.dims[0].value / 2; distance; distance /= 2)
            sum += __shfl_xor_sync(WHOLE_WARP, sum, distance);
        return sum * fast_inverse(p.dims[0].value * LANES);
    }

    BESRA_DEVICE void normalise(Run &x, const Run &scale, const Run &bias, float epsilon) const {
        float sum = 0, squares = 0;
#pragma unroll
        for (int i = 0; i < LANES; i++) sum += x[i];
        float mean = row_mean(sum);
#pragma unroll
        for (int i = 0; i < LANES; i++) squares = fmaf(x[i] - mean, x[i] - mean, squares);
        float factor = rsqrtf(row_mean(squares) + epsilon);
#pragma unroll
        for (int i = 0; i < LANES; i++) x.at[i] = fmaf((x[i] - mean) * factor, scale[i], bias[i]);
    }

    template <class Make> static BESRA_DEVICE void each_lane(Run &x, Make make) {
#pragma unroll
        for (int i = 0; i < LANES; i++) x.at[i] = make(i);
    }

    BESRA_DEVICE Run compute(const besra_instruction &instruction) const {
        Run x = slot(instruction.operands[0]), y = slot(instruction.operands[1]);
        if (instruction.kind == BESRA_BINARY_MULTIPLY) {
            each_lane(x, [&](int i) { return x[i] * y[i]; });
        } else if (instruction.kind == BESRA_BINARY_ADD ||
                   instruction.kind == BESRA_BINARY_SUBTRACT) {
            float sign = instruction.kind == BESRA_BINARY_ADD ? 1 : -1;
            each_lane(x, [&](int i) { return fmaf(sign, y[i], x[i]); });
        } else if (instruction.kind < BESRA_BINARY_COUNT) {
            each_lane(x, [&](int i) { return rare_combination(instruction.kind, x[i], y[i]); });
        } else if (instruction.kind == BESRA_INSTRUCTION_SELECT) {
            Run z = slot(instruction.operands[2]);
            each_lane(x, [&](int i) { return x[i] != 0 ? y[i] : z[i]; });
        } else if (LANES == BESRA_NORM_RUN && instruction.kind == BESRA_INSTRUCTION_LAYER_NORM) {
            normalise(x, y, slot(instruction.operands[2]), instruction.number);
        }
        if (instruction.activation.kind == BESRA_ACT_SWISH)
            each_lane(x, [&](int i) { return swish<float>(x[i]); });
        else if (instruction.activation.kind != BESRA_ACT_NONE)
            each_lane(x, [&](int i) { return any_activation(instruction.activation, x[i]); });
        return x;
    }

    BESRA_DEVICE void store(const besra_expression_operand &to, bool is_wanted) const {
        Run x = slot(to.slot);
        int64_t offset = offset_in(to);
        if (is_wanted && to.type == BESRA_F16)
            Piece<half, LANES>::of(x.at).store(static_cast<half *>(to.data) + offset, 0, LANES);
        else if (is_wanted)
            x.store(static_cast<float *>(to.data) + offset, 0, LANES);
    }

    /* A small expression's time goes to fetching its instructions and its instructions. So it first
     * runs once on the constants alone, storing nothing, while the kernel ahead still runs. */
    BESRA_DEVICE void run() const {
#pragma unroll 1
        for (int round = p.rehearses ? 0 : 1; round < 2; round++) {
#pragma unroll 1
            for (int i = 0; i < p.number_count; i++) {
                Run number;
                each_lane(number, [&](int) { return p.instructions[i].number; });
                slot(p.instruction_slots[i]) = number;
            }
            if (round) await_earlier_kernels();
            load_inputs(0, round ? p.input_count : p.constant_count);
#pragma unroll 1
            for (int i = p.number_count; i < p.instruction_count; i++)
                slot(p.instruction_slots[i]) = compute(p.instructions[i]);
#pragma unroll 1
            for (int i = 0; i < p.output_count; i++) store(p.outputs[i], round && is_real);
        }
    }
};

#define KERNEL(lanes)                                                                              \
    BESRA_KERNEL(BESRA_EXPRESSION_BLOCK)                                                           \
    expression_x##lanes(const __grid_constant__ besra_expression_params p) {                       \
        Interpreter<lanes>(p).run();                                                               \
    }
BESRA_EXPRESSION_LANES(KERNEL)
