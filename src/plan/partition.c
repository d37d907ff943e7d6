/* Exporters interleave the nodes of a network's heads. Sorting them by lane brings each branch
 * together. A step stays within its lane, so that no branch delays the longest way. */
#include "plan/partition.h"

#include "plan/lanes.h"
#include "plan/lifetimes.h"

/* The nodes that only raw tensors need are a last run. */
enum { RUNS = BESRA_MOST_LANES + 1 };

/* A lane depends only on those before it, so the nodes can still run in order. `ends` gets the
 * position after each run. */
static besra_status sort_by_lane(besra_region *scratch, besra_plan *plan, int *ends,
                                 besra_error *error) {
    besra_plan in_lanes = *plan;
    BESRA_TRY(besra_plan_lanes(scratch, scratch, &in_lanes, error));
    const besra_node **sorted =
        BESRA_NEW(scratch, const besra_node *, (size_t)plan->detect_node_count);
    if (!sorted) return BESRA_OUT_OF_MEMORY(error);
    int count = 0;
    for (int lane = 0; lane < BESRA_MOST_LANES; lane++) {
        for (int i = 0; i < plan->detect_node_count; i++)
            if ((in_lanes.order ? in_lanes.order[i].lane : 0) == lane)
                sorted[count++] = plan->nodes[i];
        ends[lane] = count;
    }
    ends[BESRA_MOST_LANES] = plan->node_count;
    for (int i = 0; i < count; i++) plan->nodes[i] = sorted[i];
    return BESRA_OK;
}

besra_status besra_plan_partition(besra_region *scratch, besra_region *kept,
                                  const besra_target *target, besra_plan *plan,
                                  besra_error *error) {
    size_t count = (size_t)plan->node_count;
    besra_last_readers *last_readers = BESRA_NEW(scratch, besra_last_readers, count);
    int *lengths = BESRA_NEW(scratch, int, count);
    besra_step *steps = BESRA_NEW(kept, besra_step, count);
    if (!last_readers || !lengths || !steps) return BESRA_OUT_OF_MEMORY(error);
    int ends[RUNS];
    BESRA_TRY(sort_by_lane(scratch, plan, ends, error));
    BESRA_TRY(besra_trace_last_readers(scratch, plan, last_readers, error));

    for (size_t i = 0; i < count; i++) lengths[i] = 1;
    besra_node_run run = {.nodes = plan->nodes, .last_readers = last_readers};
    for (int i = 0; i < RUNS; i++) {
        run.first = run.end;
        run.end = ends[i];
        if (run.first < run.end) BESRA_TRY(target->partition(target, run, lengths, error));
    }

    plan->steps = steps;
    plan->step_count = plan->detect_step_count = 0;
    for (run.first = 0; run.first < plan->node_count; run.first = run.end) {
        run.end = run.first + lengths[run.first];
        steps[plan->step_count++] = besra_step_of(run);
        if (run.end <= plan->detect_node_count) plan->detect_step_count = plan->step_count;
    }
    return BESRA_OK;
}
