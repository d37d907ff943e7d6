/* Graph to graph: what turns an imported network into one that kernels can run. */
#ifndef BESRA_PASSES_PASSES_H
#define BESRA_PASSES_PASSES_H

#include "graph/build.h"
#include "graph/target.h"

/* Together these run them all. Between them, the convolutions are final, and can be given input
 * scales. Afterwards every value has its type and strides, and every node needs a kernel. */
besra_status besra_passes_fuse(besra_graph *graph, besra_error *error);
besra_status besra_passes_lower_for(besra_graph *graph, const besra_target *target,
                                    besra_error *error);

/* Whether it is a convolution that may be given an input scale, on a target that has general INT8
 * or on any other. */
bool besra_suits_int8(const besra_node *node, bool is_general);
/* Gives each convolution the scale that the file states for its input, if it suits the target.
 * False if there is none. */
bool besra_pass_use_stated_scales(besra_graph *graph, const besra_target *target);
/* Takes the input scales from each region of INT8 layers that would save less time than quantising
 * its inputs costs. It changes nothing for a target whose rates are not known. */
void besra_pass_keep_fast_int8(besra_graph *graph, const besra_target *target);
/* Whether it only moves or picks numbers of maps, and so can do that in INT8. */
bool besra_keeps_scale(const besra_node *node);

/* For a quantised file, before any other pass: notes what it states of each convolution's input,
 * and removes the clamps that its quantisers left, except those that may be activations. */
void besra_pass_absorb_quantisers(besra_builder *b);
/* Before a head is looked for: spelled-out activations, constant terms after a
 * convolution, and padding or Focus slices before one. */
void besra_pass_simplify(besra_builder *b);
void besra_pass_fold_affine(besra_builder *b); /* That part of it alone. */
/* The first value whose leading axis is not just the batch, or NULL; only then can it be rebatched.
 */
const besra_value *besra_pass_find_fixed_batch(const besra_graph *graph);
bool besra_keeps_images_apart(const besra_node *node, int64_t batch);
/* For a graph with a batch of 1: keeps that axis through the nodes that drop it or move it. */
void besra_pass_lift_batch(besra_builder *b);
besra_status besra_pass_rebatch(besra_graph *graph, int64_t batch, besra_error *error);

/* Replaces the graph's outputs with the named values. */
besra_status besra_pass_choose_outputs(besra_graph *graph, const char *const *names, int count,
                                       besra_error *error);
/* Removes what no output needs, slices that take everything, and splits that a concat undoes. */
void besra_pass_prune(besra_graph *graph);
void besra_pass_fold_branches(besra_builder *b);
/* Nodes that repeat an earlier one, moves that undo each other, and positions that are repeated for
 * a gather. It prunes too. */
void besra_pass_merge_repeats(besra_graph *graph);
/* Attention, deformable attention and layer norms, however they are spelled. */
void besra_pass_find_attention(besra_builder *b);
void besra_pass_find_masked_attention(besra_builder *b); /* For a target that has it. */
void besra_pass_find_layer_norms(besra_builder *b);
/* Moves what follows a linear layer onto its convolution's map, where it can be fused. */
void besra_pass_hoist(besra_builder *b);
/* Convolutions of one input become one, whose output is sliced. It comes after fusing. */
void besra_pass_widen_siblings(besra_builder *b);
/* So do a 1x1 convolution and another that is its residual. */
void besra_pass_join_shortcuts(besra_builder *b);
/* These two are for a target with full epilogues. A 1x1 convolution goes before the upsampling that
 * it read; and convolutions take in PReLUs, and residuals without their padding. */
void besra_pass_defer_upsampling(besra_builder *b);
void besra_pass_extend_epilogues(besra_builder *b);
/* Orders the filters of a joint projection so that its queries, keys and values are maps. */
void besra_pass_group_projections(besra_builder *b);
/* A patch embedding becomes a 1x1 convolution. */
void besra_pass_flatten_patches(besra_builder *b);
besra_status besra_pass_fold_batch_norm(besra_graph *graph, besra_error *error);
/* Activations into convolutions and binary ops; residual additions into convolutions. */
void besra_pass_fuse(besra_graph *graph);
void besra_pass_fuse_gelu(besra_graph *graph); /* The same, with GELU among the activations. */
/* A large max pool from a smaller one of the same input, as in an SPP block. */
void besra_pass_cascade_pools(besra_graph *graph);
/* Puts the nodes that the head's planes do not depend on last. */
void besra_pass_detection_first(besra_graph *graph);
/* The layout pass relies on how this one counts readers. */
void besra_pass_precision(besra_graph *graph, const besra_target *target);
/* Keeps in INT8 what only INT8 convolutions read, and quantises the rest of their inputs. */
besra_status besra_pass_int8_maps(besra_graph *graph, const besra_target *target,
                                  besra_error *error);
besra_status besra_pass_layout(besra_graph *graph, const besra_target *target, besra_error *error);
/* These come after the layout. */
besra_status besra_pass_borrow_concat_parts(besra_graph *graph, besra_error *error);
besra_status besra_pass_merge_siblings(besra_graph *graph, besra_error *error);
besra_status besra_pass_int8_weights(besra_graph *graph, besra_error *error);
/* It comes last, since no other pass knows of nodes with several outputs. */
besra_status besra_pass_find_expressions(besra_graph *graph, besra_error *error);
/* After that: deformable attention takes over its softmax, and the expression of its places. */
besra_status besra_pass_fold_sampling(besra_graph *graph, besra_error *error);
besra_status besra_pass_activate_norms(besra_graph *graph, besra_error *error); /* Likewise. */
/* After the layout: counts in each buffer's root the readers of all its views. */
void besra_count_buffer_readers(besra_graph *graph);

/* The weights, biases or scales of convolutions, filter after filter. */
besra_status besra_join_conv_constants(besra_graph *graph, besra_node *const *convs, int count,
                                       int input, besra_value **out, besra_error *error);
bool besra_convs_are_alike(const besra_node *a, const besra_node *b); /* But for their filters. */

#endif
