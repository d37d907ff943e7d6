/* The warp-wide matrix instructions, with the fragments of the PTX ISA's section on mma. Lane i
 * holds part i % 4 of row i / 4. */
#include <immintrin.h>

#include <cstring>

#include "emulator.h"

namespace emulator {
namespace {
constexpr int SIDE = 8, ROW_BYTES = 16, LANES_PER_ROW = 4;

template <class T> T &of_lane(void *const *operands, int lane) {
    if (!operands[lane]) fail("lane %d has ended, and a matrix instruction needs it", lane);
    return *static_cast<T *>(operands[lane]);
}

/* An 8 x 8 matrix of 16-bit numbers, which is a word in each lane. */
union Matrix {
    unsigned words[WARP_SIZE];
    uint16_t halves[SIDE][SIDE];
    int8_t bytes[SIDE][ROW_BYTES];

    Matrix transposed() const {
        Matrix result;
        for (int i = 0; i < SIDE; i++)
            for (int j = 0; j < SIDE; j++) result.halves[i][j] = halves[j][i];
        return result;
    }

    __m256 floats(int row) const {
        return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i *>(halves[row])));
    }
};

/* Calls add(sums, a, b) for each product of 8 x 8 sums. The rows of b are the columns of sums. */
template <class Sum, class Add> void multiply(void *const *operands, Add add) {
    Sum sums[2][SIDE][SIDE];
    Matrix a[4], b[2];
    auto part = [&](int band, int lane) { return &sums[band][0][0] + lane * 2; };
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        const Product &product = of_lane<Product>(operands, lane);
        for (int i = 0; i < 4; i++) a[i].words[lane] = product.a[i];
        for (int i = 0; i < 2; i++) {
            b[i].words[lane] = product.b[i];
            memcpy(part(i, lane), static_cast<Sum *>(product.sums) + i * 2, 2 * sizeof(Sum));
        }
    }
    for (int half = 0; half < of_lane<Product>(operands, 0).halves; half++)
        for (int band = 0; band < 2; band++) add(sums[band], a[half * 2 + band], b[half]);
    for (int lane = 0; lane < WARP_SIZE; lane++) {
        Sum *to = static_cast<Sum *>(of_lane<Product>(operands, lane).sums);
        for (int i = 0; i < 2; i++) memcpy(to + i * 2, part(i, lane), 2 * sizeof(Sum));
    }
}

void load(void *const *operands, bool transposes) {
    for (int i = 0; i < 4; i++) {
        Matrix matrix;
        for (int row = 0; row < SIDE; row++) {
            unsigned address = of_lane<Matrices>(operands, i * SIDE + row).address;
            memcpy(matrix.words + row * LANES_PER_ROW, shared_at(address, ROW_BYTES), ROW_BYTES);
        }
        if (transposes) matrix = matrix.transposed();
        for (int lane = 0; lane < WARP_SIZE; lane++)
            of_lane<Matrices>(operands, lane).words[i] = matrix.words[lane];
    }
}
} // namespace

void multiply_f16(void *const *operands) {
    multiply<float>(operands, [](float(*sums)[SIDE], const Matrix &a, const Matrix &b) {
        Matrix by_depth = b.transposed();
        for (int row = 0; row < SIDE; row++) {
            __m256 sum = _mm256_loadu_ps(sums[row]);
            __m256 factors = a.floats(row);
            for (int k = 0; k < SIDE; k++) sum += factors[k] * by_depth.floats(k);
            _mm256_storeu_ps(sums[row], sum);
        }
    });
}

void multiply_s8(void *const *operands) {
    multiply<int>(operands, [](int(*sums)[SIDE], const Matrix &a, const Matrix &b) {
        for (int row = 0; row < SIDE; row++)
            for (int column = 0; column < SIDE; column++)
                for (int k = 0; k < ROW_BYTES; k++)
                    sums[row][column] += a.bytes[row][k] * b.bytes[column][k];
    });
}

void load_matrices(void *const *operands) { load(operands, false); }
void load_transposed_matrices(void *const *operands) { load(operands, true); }

void transpose_matrix(void *const *operands) {
    Matrix matrix;
    for (int lane = 0; lane < WARP_SIZE; lane++)
        matrix.words[lane] = of_lane<unsigned>(operands, lane);
    matrix = matrix.transposed();
    for (int lane = 0; lane < WARP_SIZE; lane++)
        of_lane<unsigned>(operands, lane) = matrix.words[lane];
}
} // namespace emulator
