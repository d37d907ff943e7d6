#include "plan/plan.h"

#include "graph/conv_shape.h"
#include "plan/lanes.h"
#include "plan/lifetimes.h"
#include "plan/partition.h"

static bool feeds_only_next(const besra_node *node) {
    const besra_value *value = node->output;
    return node->next && node->next->inputs[0] == value && value->readers == 1 && !value->base &&
           !value->has_views && node->only_for_tensors == node->next->only_for_tensors;
}

/* A map that borrows a part of a concat is gone once that part is written. */
static bool overwrites_inputs(const besra_node *first, const besra_node *last) {
    for (const besra_node *node = first; node != last; node = node->next)
        if (besra_node_reads(node, last->output)) return true;
    return false;
}

static int claimed_nodes(const besra_target *target, const besra_node *first) {
    if (!target->claim) return 1;
    const besra_node *last = first;
    int most = 1;
    for (; most < BESRA_MOST_STEP_NODES && feeds_only_next(last); most++) last = last->next;
    if (overwrites_inputs(first, last)) most--;
    return most > 1 ? target->claim(target, first, most) : 1;
}

static besra_status choose_steps(besra_graph *graph, const besra_target *target, besra_plan *plan,
                                 besra_error *error) {
    size_t count = 0;
    BESRA_EACH_NODE (node, graph) count++;
    besra_step *steps = BESRA_NEW(&graph->region, besra_step, count);
    plan->nodes = BESRA_NEW(&graph->region, const besra_node *, count);
    plan->steps = steps;
    if (!steps || !plan->nodes) return BESRA_OUT_OF_MEMORY(error);
    BESRA_EACH_NODE (node, graph) plan->nodes[plan->node_count++] = node;

    besra_graph_count_readers(graph);
    for (int taken = 0; taken < plan->node_count;) {
        const besra_node *first = plan->nodes[taken];
        int node_count = claimed_nodes(target, first);
        steps[plan->step_count++] =
            (besra_step){.nodes = &plan->nodes[taken], .node_count = node_count};
        taken += node_count;
        if (first->only_for_tensors) continue;
        plan->detect_node_count = taken;
        plan->detect_step_count = plan->step_count;
    }
    return BESRA_OK;
}

static int count_flags(const besra_graph *graph) {
    const besra_shape *input = graph->input_count ? &graph->inputs[0].value->shape : NULL;
    int64_t images = input && input->rank == 4 ? input->dims[BESRA_AXIS_N] : 1;
    BESRA_EACH_NODE (node, graph)
        if (besra_quantises_reals(node)) return (int)BESRA_MAX(images, 1);
    return 0;
}

static besra_status resolve_views(besra_graph *graph, besra_error *error) {
    for (besra_value *value = graph->values; value; value = value->next) {
        if (value->base)
            value->arena_offset =
                value->base->arena_offset + (size_t)value->offset * besra_type_size(value->type);
        else if (besra_value_extent(value) > BESRA_MAX_ELEMENTS)
            return BESRA_FAIL(error, BESRA_ERR_UNSUPPORTED,
                              "%s, of %s, is over the limit of %d elements once its channels are "
                              "padded; use a smaller batch or input size",
                              value->name, besra_shape_format(&value->shape).text,
                              BESRA_MAX_ELEMENTS);
    }
    return BESRA_OK;
}

static besra_status plan_steps(besra_graph *graph, const besra_target *target,
                               besra_region *scratch, besra_plan *plan, besra_error *error) {
    BESRA_TRY(choose_steps(graph, target, plan, error));
    if (target->partition) {
        /* The target sees how each view will be aligned, though no buffer has a place yet. */
        BESRA_TRY(resolve_views(graph, error));
        BESRA_TRY(besra_plan_partition(scratch, &graph->region, target, plan, error));
    }
    return target->has_lanes ? besra_plan_lanes(scratch, &graph->region, plan, error) : BESRA_OK;
}

static besra_status plan_memory(besra_graph *graph, besra_region *scratch, besra_plan *plan,
                                besra_error *error) {
    besra_arena_buffer *buffers;
    int count;
    BESRA_TRY(besra_trace_lifetimes(scratch, plan, &buffers, &count, error));
    BESRA_TRY(besra_place_buffers(scratch, buffers, count, &plan->arena_size, error));
    return resolve_views(graph, error);
}

besra_status besra_plan_for(besra_graph *graph, const besra_target *target, besra_plan *plan,
                            besra_error *error) {
    *plan = (besra_plan){.graph = graph, .flag_count = count_flags(graph)};
    besra_region scratch = {0};
    besra_status status = plan_steps(graph, target, &scratch, plan, error);
    if (status == BESRA_OK) status = plan_memory(graph, &scratch, plan, error);
    besra_region_free(&scratch);
    return status;
}
