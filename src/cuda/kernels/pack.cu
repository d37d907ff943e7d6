/* A convolution's weights, from the graph's order into a kernel's. */
#include "cuda/kernels/common.cuh"

/* INT8 convolutions have one group. */
BESRA_DEVICE void pack_word(const besra_pack_params &p, int64_t item, int64_t filter, int tap,
                            int word) {
    int count = p.layout.word_channels;
    for (int i = 0, channel = word * count; i < count; i++, channel++) {
        bool is_real = filter < p.merged_filters && tap < p.taps && channel < p.group_channels;
        static_cast<int8_t *>(p.packed_weights)[item * count + i] =
            is_real ? reinterpret_cast<const int8_t *>(
                          p.weights)[(filter * p.group_channels + channel) * p.taps + tap]
                    : 0;
    }
    if (tap || word) return;
    p.packed_bias[filter] = filter < p.merged_filters ? p.bias[filter] : 0;
    p.packed_scale[filter] = filter < p.merged_filters ? p.scale[filter] : 0;
}

BESRA_KERNEL(BESRA_CUDA_BLOCK) pack(const besra_pack_params p) {
    const besra_weight_layout &layout = p.layout;
    int64_t item = (int64_t)blockIdx.x * blockDim.x + threadIdx.x, rest = item;
    int place = rest % layout.slice, row = (rest /= layout.slice) % layout.filters;
    int slices = layout.depth / layout.slice, slice = (rest /= layout.filters) % slices;
    int64_t group = rest / slices;
    if (group >= layout.groups) return;
    int swizzle = !layout.swizzled ? 0 : layout.slice == 64 ? row % 8 : row / 2 % 4;
    if (int together = layout.taps_together) {
        int chunks = layout.tap_length / layout.slice, load = slice / together;
        slice = (load / chunks * together + slice % together) * chunks + load % chunks;
    }
    int k = slice * layout.slice + (place ^ swizzle * 8);
    int span = layout.has_half_spans ? 16 : 32;
    int interleaved_row =
        row / span * span + row % 8 / 2 * (span / 4) + row % span / 8 * 2 + row % 2;
    int stored_filter = layout.interleaved ? interleaved_row : row;

    int tap = k / layout.tap_length, channel = k % layout.tap_length;
    if (int real = layout.odd_line_taps)
        tap = tap % (real + 1) == real ? p.taps : tap - tap / (real + 1);
    if (layout.word_channels) return pack_word(p, item, stored_filter, tap, channel);
    if (!layout.is_depthwise) channel -= stored_filter / p.group_filters * p.group_channels;
    int64_t filter = group * p.merged_filters + stored_filter;
    bool is_real = stored_filter < p.merged_filters;
    float weight = 0;
    if (is_real && tap < p.taps && channel >= 0 && channel < p.group_channels)
        weight = p.weights[(filter * p.group_channels + channel) * p.taps + tap] *
                 (p.scale ? p.scale[filter] : 1);
    besra_store_real(p.packed_weights, layout.type, item, weight);
    if (k == 0)
        p.packed_bias[group * layout.filters + stored_filter] =
            is_real && p.bias ? p.bias[filter] : 0;
}
