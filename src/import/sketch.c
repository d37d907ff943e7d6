#include "import/sketch.h"

int64_t besra_spreading_step(int64_t length) {
    const double golden_section = 0.381966;
    int64_t step = (int64_t)((double)length * golden_section) + 1;
    while (length && besra_common_divisor(step, length) > 1) step++;
    return step;
}

besra_value *besra_sketch_top_k(besra_builder *b, besra_sketch *sketch, besra_value *x, int axis,
                                int64_t k) {
    besra_shape list = {.rank = x->shape.rank};
    for (int i = 0; i < list.rank; i++) list.dims[i] = i == axis ? k : 1;
    int64_t *positions;
    besra_value *indices = besra_build_blank(b, BESRA_I64, list, (void *)&positions);
    int64_t length = x->shape.dims[axis];
    int64_t step = besra_spreading_step(length);
    for (int64_t i = 0; i < k; i++) positions[i] = i * step % length;
    sketch->choices[sketch->choice_count++] = (besra_choice){
        .kind = BESRA_CHOICE_TOP_K, .operand = x, .axis = axis, .limit = k, .kept = k};
    return indices;
}
