/* The CPU claims chains: runs of layers that are bound by memory, whose maps in between need never
 * leave the cache. */
#include "cpu/target.h"

#include "cpu/chain.h"
#include "cpu/halves.h"

enum {
    MOST_WEIGHTS = 40 * 1024, /* They are read again for every few rows. */
    LARGE_MAP = 128 * 1024,   /* In elements: more than a core keeps. */
    MOST_WINDOWS = 2,         /* After the first layer, each makes threads repeat some rows. */
    STEM_CHANNELS = 4
};

static bool has_window(const besra_node *node) {
    if (node->op != &besra_op_conv) return true;
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    return !besra_conv_is_pointwise(&conv);
}

static bool is_light(const besra_node *node) {
    if (besra_is_int8_conv(node) || node->output->scale) return false;
    if (node->op != &besra_op_conv) return node->op == &besra_op_pool;
    besra_conv_shape conv = besra_conv_shape_of(node, NULL);
    return besra_conv_is_depthwise(&conv) || besra_conv_is_pointwise(&conv) ||
           conv.in.c <= STEM_CHANNELS;
}

static bool can_chain(const besra_cpu_device *device, const besra_node *node) {
    return is_light(node) && besra_cpu_choose_kernel(device, node)->strip;
}

static int64_t weight_count(const besra_node *node) {
    if (node->op != &besra_op_conv) return 0;
    return besra_shape_count(&node->inputs[BESRA_CONV_WEIGHTS]->shape);
}

/* A pointwise layer after a window repeats no rows, so it joins even on a small map. */
static bool gains_from_next(const besra_node *node) {
    const besra_shape *map = &node->output->shape;
    if (besra_shape_count(map) / map->dims[BESRA_AXIS_N] >= LARGE_MAP) return true;
    return has_window(node) && !has_window(node->next);
}

static int claim_chain(const besra_target *target, const besra_node *first, int most) {
    const besra_cpu_device *device = target->device;
    if (!can_chain(device, first)) return 1;
    int64_t weights = weight_count(first);
    int windows = 0, count = 1;
    for (const besra_node *last = first; count < most; last = last->next) {
        if (!can_chain(device, last->next) || !gains_from_next(last)) break;
        weights += weight_count(last->next);
        windows += has_window(last->next);
        if (weights > MOST_WEIGHTS || windows > MOST_WINDOWS) break;
        count++;
    }
    return count > 1 && besra_cpu_chain_pays(first, count, device->threads) ? count : 1;
}

/* Without a dot product of bytes, only x86 multiplies pairs, and not in AVX-512's vectors. */
static int int8_rate(besra_cpu_features features) {
    if (features & (BESRA_CPU_AVX512_VNNI | BESRA_CPU_AVX_VNNI | BESRA_CPU_DOTPROD)) return 4;
    return features & (BESRA_CPU_AVX512F | BESRA_CPU_NEON) ? 1 : 2;
}

besra_target besra_cpu_target(const besra_cpu_device *device) {
    besra_target target = {.type = BESRA_F32,
                           .has_general_int8 = true,
                           .int8_rate = int8_rate(device->features),
                           .has_full_epilogues = true,
                           .claim = claim_chain,
                           .device = device};
    besra_cpu_allow_halves(&target);
    return target;
}
