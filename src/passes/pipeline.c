/* The order of the passes. */
#include "graph/conv_shape.h"
#include "passes/passes.h"

static void rewrite_patterns(besra_builder *b, void *context) {
    (void)context;
    besra_pass_merge_repeats(b->graph);
    besra_pass_find_attention(b);
    besra_pass_find_layer_norms(b);
    besra_pass_hoist(b);
    besra_pass_fold_affine(b);
    besra_pass_fold_branches(b);
}

static void join_convolutions(besra_builder *b, void *context) {
    (void)context;
    besra_pass_flatten_patches(b);
    besra_pass_group_projections(b);
    besra_pass_join_shortcuts(b);
    besra_pass_widen_siblings(b);
}

static void use_full_epilogues(besra_builder *b, void *context) {
    (void)context;
    BESRA_EACH_NODE (node, b->graph)
        if (besra_is_int8_conv(node)) return;
    besra_pass_defer_upsampling(b);
    besra_pass_extend_epilogues(b);
}

static void find_masked_attention(besra_builder *b, void *context) {
    (void)context;
    besra_pass_find_masked_attention(b);
}

/* The importer has limited the graph, and the passes make it no more than a few times as large. */
static besra_status rewrite(besra_graph *graph, void (*passes)(besra_builder *, void *),
                            besra_error *error) {
    besra_builder b = {.graph = graph,
                       .error = error,
                       .name = "",
                       .bytes_left = INT64_MAX,
                       .work_left = INT64_MAX};
    return besra_build_run(&b, passes, NULL);
}

besra_status besra_passes_fuse(besra_graph *graph, besra_error *error) {
    besra_pass_prune(graph);
    BESRA_TRY(besra_pass_fold_batch_norm(graph, error));
    BESRA_TRY(rewrite(graph, rewrite_patterns, error));
    besra_pass_fuse(graph);
    besra_pass_cascade_pools(graph);
    return BESRA_OK;
}

besra_status besra_passes_lower_for(besra_graph *graph, const besra_target *target,
                                    besra_error *error) {
    if (target->masks_attention) BESRA_TRY(rewrite(graph, find_masked_attention, error));
    if (target->fuses_gelu) besra_pass_fuse_gelu(graph);
    if (target->has_full_epilogues && target->type == BESRA_F32)
        BESRA_TRY(rewrite(graph, use_full_epilogues, error));
    besra_pass_detection_first(graph);
    if (target->joins_convs) BESRA_TRY(rewrite(graph, join_convolutions, error));
    besra_pass_precision(graph, target);
    BESRA_TRY(besra_pass_int8_maps(graph, target, error));
    BESRA_TRY(besra_pass_layout(graph, target, error));
    BESRA_TRY(besra_pass_borrow_concat_parts(graph, error));
    BESRA_TRY(besra_pass_merge_siblings(graph, error));
    BESRA_TRY(besra_pass_int8_weights(graph, error));
    if (!target->runs_expressions) return BESRA_OK;
    BESRA_TRY(besra_pass_find_expressions(graph, error));
    BESRA_TRY(besra_pass_activate_norms(graph, error));
    return besra_pass_fold_sampling(graph, error);
}
