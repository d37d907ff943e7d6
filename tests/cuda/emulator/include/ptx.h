/* The kernels' inline PTX. Each function takes the operands of an asm statement, in their order.
 * The approximate instructions are exact here. */
#pragma once

namespace ptx {
using emulator::in_warp;
constexpr unsigned ALL_LANES = ~0u;

template <class T> void nothing(T) {}
inline void griddepcontrol_wait() { emulator::await_earlier_kernel(); }
inline void griddepcontrol_launch_dependents() {}
inline void prefetch_global_L2(const void *) {}
inline void cp_async_bulk_prefetch_L2_global(const void *at, int size) {
    if (((uintptr_t)at | size) % 16) emulator::fail("a bulk prefetch is not aligned to 16 bytes");
}

inline void ex2_approx_ftz_f32(float &x) { x = exp2f(x); }
inline void ex2_approx_ftz_f32(float &to, float x) { to = exp2f(x); }
inline void rcp_approx_ftz_f32(float &x) { x = 1 / x; }
inline void tanh_approx_f32(float &x) { x = tanhf(x); }
inline void mov_f32(float &to, float x) { to = x; }
inline void mov_u32(unsigned &to, unsigned x) { to = x; }
inline void cvt_rn_f32_s32(float &to, int x) { to = (float)x; }

inline void max_NaN_f32_then_min_NaN_f32(float &x, float low, float high) {
    if (x == x) x = fminf(fmaxf(x, low), high);
}

inline void cvt_pack_sat_s8_s32_b32(unsigned &word, int high, int low) {
    auto saturated = [](int x) { return (uint8_t)min(max(x, INT8_MIN), INT8_MAX); };
    word = word << 16 | saturated(high) << 8 | saturated(low);
}

inline void st_shared_u32(unsigned address) { memset(emulator::shared_at(address, 4), 0, 4); }

inline void cp_async_cg_shared_global(unsigned to, const void *from, int bytes) {
    emulator::copy_async(to, from, bytes);
}
inline void setp_eq_u32_then_cp_async_cg_shared_global(unsigned to, const void *from, bool wanted) {
    emulator::copy_async(to, from, wanted ? 16 : 0);
}
inline void cp_async_ca_shared_global(unsigned to, const void *from, int bytes) {
    emulator::copy_async(to, from, bytes, 8);
}
inline void cp_async_commit_group() { emulator::commit_copies(); }
inline void cp_async_wait_group(int pending) { emulator::await_copies(pending); }

template <emulator::Collective LOAD>
void load_four(unsigned &x, unsigned &y, unsigned &z, unsigned &w, unsigned address) {
    emulator::Matrices matrices = {.address = address};
    in_warp(ALL_LANES, LOAD, &matrices);
    x = matrices.words[0];
    y = matrices.words[1];
    z = matrices.words[2];
    w = matrices.words[3];
}
constexpr auto ldmatrix_sync_aligned_m8n8_x4_shared_b16 = load_four<emulator::load_matrices>;
constexpr auto ldmatrix_sync_aligned_m8n8_x4_trans_shared_b16 =
    load_four<emulator::load_transposed_matrices>;

inline void movmatrix_sync_aligned_m8n8_trans_b16(unsigned &matrix) {
    in_warp(ALL_LANES, emulator::transpose_matrix, &matrix);
}

/* The four sums are neighbours in every kernel. */
template <class Sum> void multiply(Sum &first, Sum &last, emulator::Product product) {
    if (&last != &first + 3) emulator::fail("the sums of an mma are not an array");
    product.sums = &first;
    in_warp(ALL_LANES, std::is_integral_v<Sum> ? emulator::multiply_s8 : emulator::multiply_f16,
            &product);
}

template <class Sum>
void multiply_half(Sum &d0, Sum &, Sum &, Sum &d3, unsigned a0, unsigned a1, unsigned b) {
    multiply(d0, d3, {.a = {a0, a1}, .b = {b}, .halves = 1});
}

template <class Sum>
void multiply_whole(Sum &d0, Sum &, Sum &, Sum &d3, unsigned a0, unsigned a1, unsigned a2,
                    unsigned a3, unsigned b0, unsigned b1) {
    multiply(d0, d3, {.a = {a0, a1, a2, a3}, .b = {b0, b1}, .halves = 2});
}

constexpr auto mma_sync_aligned_m16n8k8_row_col_f32_f16_f16_f32 = multiply_half<float>;
constexpr auto mma_sync_aligned_m16n8k16_row_col_f32_f16_f16_f32 = multiply_whole<float>;
constexpr auto mma_sync_aligned_m8n8k16_row_col_s32_s8_s8_s32 = multiply_half<int>; /* Twice. */
constexpr auto mma_sync_aligned_m16n8k32_row_col_s32_s8_s8_s32 = multiply_whole<int>;
} // namespace ptx
