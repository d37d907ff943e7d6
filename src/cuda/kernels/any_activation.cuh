/* Activations outside a convolution, which may be of any kind. */
#pragma once

#include "cuda/kernels/activate.cuh"

/* The usual ones are inline, since a call for each value takes longer than a small step's launch.
 */
template <int N> BESRA_DEVICE void activate_anyhow(const besra_activation &f, float (&x)[N]) {
    if (besra_activation_is_piecewise_linear(f)) {
        activate_piecewise(f, x);
    } else if (f.kind == BESRA_ACT_SIGMOID || f.kind == BESRA_ACT_SWISH) {
#pragma unroll
        for (int i = 0; i < N; i++)
            x[i] = (f.kind == BESRA_ACT_SWISH ? x[i] : 1) * fast_inverse(1 + expf(-x[i]));
    } else {
#pragma unroll
        for (int i = 0; i < N; i++) x[i] = any_activation(f, x[i]);
    }
}
