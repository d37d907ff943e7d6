/* What the entries of the kernel table share. */
#ifndef BESRA_CUDA_OPS_OPS_H
#define BESRA_CUDA_OPS_OPS_H

#include "cuda/kernel.h"
#include "cuda/tiles.h"

enum { BESRA_CUDA_RESERVED_SHARED_BYTES = 1024 }; /* By the driver, for each block. */

extern const besra_cuda_kernel besra_cuda_wgmma_kernels[], besra_cuda_mma_kernels[],
    besra_cuda_direct_kernels[], besra_cuda_small_kernels[], besra_cuda_simt_kernels[],
    besra_cuda_map_kernels[], besra_cuda_attention_kernels[], besra_cuda_token_kernels[],
    besra_cuda_expression_kernels[], besra_cuda_walk_kernels[];

/* Input `index` of the step, in the arena or among its constants. An absent one has no data. */
besra_view besra_cuda_input(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                            int index);
/* Its axes of length 1 are broadcast. */
besra_token_tensor besra_cuda_tokens(besra_view view);
/* Whether the output's last axis, and that of each input which the op takes by rows, can be read in
 * aligned runs of the kernel's variant. */
bool besra_cuda_rows_have_runs(const besra_cuda_step *step);
besra_flag_params besra_cuda_flags(const besra_cuda_step *step,
                                   const besra_cuda_workspace *workspace);
/* Whether it is absent, or a map of this type whose every pixel starts on 16 bytes. */
bool besra_cuda_is_aligned_map(const besra_value *value, besra_type type);
/* The same, for a convolution's input, output and residual, each in INT8 or else FP16. */
bool besra_cuda_conv_is_aligned(const besra_cuda_step *step);

/* With an INT8 input counted in the kernel's words. */
besra_conv_shape besra_cuda_conv_shape(const besra_cuda_step *step, void *arena);
/* The arguments and the grid of a convolution, from its kernel's tile and weight layout. `piece`
 * is the channels that a thread loads at once, and `slice` the depth of one iteration of its main
 * loop. */
void besra_cuda_emit_conv(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                          int piece, int slice, besra_cuda_launch *launch);
/* A layout of the step's weights for its tile, in `groups` stored groups. */
besra_weight_layout besra_cuda_tiled_layout(const besra_cuda_step *step, int groups, int piece,
                                            int slice);

/* The part of a cost model's input that is alike in every family. */
besra_conv_work besra_cuda_conv_work(const besra_cuda_step *step, const besra_conv_params *conv,
                                     int64_t tiles);

/* The least power of 2 that covers the items, up to `most`. */
int besra_cuda_threads_for(int64_t items, int most);
/* For a kernel whose threads hold the walk's short rows. */
void besra_cuda_emit_short_rows(const besra_walk *walk, besra_cuda_launch *launch);
/* For the kernel of the walk's kind. */
void besra_cuda_emit_walk(const besra_walk *walk, besra_cuda_launch *launch);

#endif
