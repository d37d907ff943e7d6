#include "cpu/halves.h"

#include "cpu/isa/features.h"
#include "graph/element.h"

static besra_half_use half_use(const besra_target *target, const besra_node *node) {
    const besra_op *op = node->op;
    if (op == &besra_op_conv) {
        if (besra_cpu_choose_kernel(target->device, node)->mixes_types) return BESRA_HALVES_FREELY;
        besra_conv_shape conv = besra_conv_shape_of(node, NULL);
        return besra_conv_is_depthwise(&conv) ? BESRA_HALVES_ALIKE : BESRA_HALVES_NEVER;
    }
    if (op == &besra_op_binary) {
        int32_t kind = ((const besra_binary_attrs *)node->attrs)->kind;
        if (kind > BESRA_BINARY_SUBTRACT && kind != BESRA_BINARY_SLOPE) return BESRA_HALVES_NEVER;
    }
    bool has_kernel = op == &besra_op_binary || op == &besra_op_activation ||
                      op == &besra_op_pool || op == &besra_op_upsample ||
                      op == &besra_op_resample || op == &besra_op_attention;
    return has_kernel ? BESRA_HALVES_ALIKE : BESRA_HALVES_NEVER;
}

void besra_cpu_allow_halves(besra_target *target) {
    const besra_cpu_device *device = target->device;
    if (!besra_precision_is_half(device->precision)) return;
    target->half_type = device->precision == BESRA_PRECISION_BF16 ? BESRA_BF16 : BESRA_F16;
    target->half_use = half_use;
}
