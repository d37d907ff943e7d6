#include "cuda/ops/ops.h"

besra_view besra_cuda_input(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                            int index) {
    const besra_value *value = index < step->node->input_count ? step->node->inputs[index] : NULL;
    besra_view view = besra_value_view(value, workspace->arena);
    if (value && value->constant) view.data = step->constants[index];
    return view;
}

besra_flag_params besra_cuda_flags(const besra_cuda_step *step,
                                   const besra_cuda_workspace *workspace) {
    if (!besra_quantises_reals(step->node)) return (besra_flag_params){0};
    besra_map out = besra_value_map(step->node->output, NULL);
    int64_t pixels = besra_flags_pixels(&workspace->not_finite, (int64_t)out.n * out.h * out.w);
    return (besra_flag_params){.of_image = workspace->not_finite.of_image,
                               .image_pixels = besra_divisor_of(pixels),
                               .channels = out.c};
}

bool besra_cuda_is_aligned_map(const besra_value *value, besra_type type) {
    return !value || (!value->constant && value->type == type && besra_value_is_map(value) &&
                      value->arena_offset % 16 == 0 &&
                      (size_t)besra_value_map(value, NULL).pitch * besra_type_size(type) % 16 == 0);
}

bool besra_cuda_conv_is_aligned(const besra_cuda_step *step) {
    const besra_node *node = step->node;
    const besra_value *maps[] = {node->inputs[BESRA_CONV_INPUT], node->inputs[BESRA_CONV_RESIDUAL],
                                 node->output};
    for (size_t i = 0; i < BESRA_COUNT(maps); i++) {
        besra_type type = !step->kernel->word_channels ? step->kernel->type
                          : maps[i] && maps[i]->scale  ? BESRA_I8
                                                       : BESRA_F16;
        if (!besra_cuda_is_aligned_map(maps[i], type)) return false;
    }
    return true;
}

besra_conv_shape besra_cuda_conv_shape(const besra_cuda_step *step, void *arena) {
    besra_conv_shape conv = besra_conv_shape_of(step->node, arena);
    int channels = BESRA_MAX(step->kernel->word_channels, 1);
    conv.in.c = (int32_t)besra_ceil_div(conv.in.c, channels);
    conv.in.pitch /= channels;
    return conv;
}

besra_weight_layout besra_cuda_tiled_layout(const besra_cuda_step *step, int groups, int piece,
                                            int slice) {
    besra_conv_shape conv = besra_cuda_conv_shape(step, NULL);
    int64_t tap_length = besra_round_up(conv.in.c / groups, piece);
    return (besra_weight_layout){
        .groups = groups,
        .filters = (int32_t)besra_round_up(conv.out.c / groups, step->kernel->tile.filters),
        .depth = (int32_t)besra_round_up(conv.taps * tap_length, slice),
        .tap_length = (int32_t)tap_length,
        .slice = slice,
        .word_channels = step->kernel->word_channels,
    };
}

void besra_cuda_emit_conv(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                          int piece, int slice, besra_cuda_launch *launch) {
    besra_conv_shape conv = besra_cuda_conv_shape(step, workspace->arena);
    besra_weight_layout layout = step->kernel->layout(step);
    besra_cuda_tile tile = step->kernel->tile;
    int64_t group_tiles = layout.filters / tile.filters;
    int32_t slices = layout.depth / slice;
    launch->params.conv = (besra_conv_params){
        .in = conv.in,
        .out = conv.out,
        .residual = conv.residual,
        .weights = step->constants[BESRA_CONV_WEIGHTS],
        .bias = step->constants[BESRA_CONV_BIAS],
        .scale = step->constants[BESRA_CONV_SCALE],
        .residual_scale = conv.residual_scale,
        .out_inverse_scale = conv.out_scale ? 1 / conv.out_scale : 0,
        .window = conv.window,
        .activation = conv.activation,
        .after_residual = conv.after_residual,
        .pixels = conv.pixels,
        .channels = conv.in.c / layout.groups,
        .filters = conv.out.c / layout.groups,
        .padded_filters = layout.filters,
        .slices = slices,
        .out_width = besra_divisor_of(conv.out.w),
        .out_height = besra_divisor_of(conv.out.h),
        .window_width = besra_divisor_of(conv.window.x.size),
        .tap_pieces = besra_divisor_of(layout.tap_length / piece),
        .filter_tiles = besra_divisor_of(group_tiles * layout.groups),
        .group_tiles = besra_divisor_of(group_tiles),
        .slices_per_split = (int32_t)besra_ceil_div(slices, step->split_k),
        .partials = workspace->partials,
        .arrivals = workspace->arrivals,
        .not_finite = besra_cuda_flags(step, workspace),
    };
    /* Whole pieces are stored faster, and nothing else lives in the padding of a whole buffer. */
    if (!step->node->output->base && layout.groups == 1 && layout.interleaved)
        launch->params.conv.filters = launch->params.conv.out.c =
            (int32_t)besra_round_up(conv.out.c, 8);
    launch->grid_x = besra_ceil_div(conv.pixels, tile.pixels) * group_tiles * layout.groups;
    launch->grid_y = step->split_k;
    launch->threads = tile.threads;
}

/* An INT8 input is counted in words, which have the size of an FP16 number. */
static double map_bytes(const besra_conv_params *conv) {
    double input_bytes = 2.0 * conv->in.n * conv->in.h * conv->in.w * conv->in.c;
    double output_pixel_bytes = (conv->out_inverse_scale ? 1.0 : 2.0) * conv->out.c;
    double residual_pixel_bytes = (conv->residual_scale ? 1.0 : 2.0) * conv->residual.c;
    return input_bytes + conv->pixels * (output_pixel_bytes + residual_pixel_bytes);
}

besra_conv_work besra_cuda_conv_work(const besra_cuda_step *step, const besra_conv_params *conv,
                                     int64_t tiles) {
    besra_cuda_tile tile = step->kernel->tile;
    int kind = conv->activation.kind;
    double taps = (double)conv->window.y.size * conv->window.x.size;
    return (besra_conv_work){
        .tile_pixels = tile.pixels,
        .tile_filters = tile.filters,
        .tile_threads = tile.threads,
        .split_k = step->split_k,
        .waves = ceil((double)tiles * step->split_k / step->device->processors),
        .slices = conv->slices_per_split,
        .map_bytes = map_bytes(conv),
        .weight_bytes = 2 * taps * conv->channels * conv->filters,
        .residual_channels = conv->residual.c,
        .has_exponential = kind > BESRA_ACT_CLAMP && kind != BESRA_ACT_HARD_SWISH,
    };
}
