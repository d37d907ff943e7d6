#include "cuda/graph.h"

#include <stdlib.h>

typedef struct {
    const besra_cuda_device *device;
    CUgraph graph;
    besra_error *error;
} graph_builder;

/* The last node of a lane so far, or none. */
typedef struct {
    CUgraphNode node;
    bool is_kernel;
} lane_end;

/* The nodes that a new one waits for. */
typedef struct {
    CUgraphNode nodes[BESRA_MOST_LANES];
    size_t count;
} dependencies;

static void depend_on(dependencies *list, CUgraphNode node) {
    for (size_t i = 0; i < list->count; i++)
        if (list->nodes[i] == node) return;
    if (node) list->nodes[list->count++] = node;
}

static besra_status add_kernel(const graph_builder *builder, const besra_cuda_launch *launch,
                               dependencies after, CUgraphNode *node) {
    BESRA_TRY(besra_cuda_status(launch->refusal, "cuTensorMapEncode", builder->error));
    void *arguments[] = {(void *)&launch->params};
    CUDA_KERNEL_NODE_PARAMS params = {.func = launch->function,
                                      .gridDimX = (unsigned)launch->grid_x,
                                      .gridDimY = (unsigned)BESRA_MAX(launch->grid_y, 1),
                                      .gridDimZ = 1,
                                      .blockDimX = (unsigned)launch->threads,
                                      .blockDimY = 1,
                                      .blockDimZ = 1,
                                      .sharedMemBytes = (unsigned)launch->shared_bytes,
                                      .kernelParams = arguments};
    BESRA_CUDA_TRY(builder->error, cuGraphAddKernelNode, node, builder->graph,
                   after.count ? after.nodes : NULL, after.count, &params);
    if (!launch->is_cluster) return BESRA_OK;
    CUkernelNodeAttrValue cluster = {.clusterDim = {.x = 1, .y = params.gridDimY, .z = 1}};
    return BESRA_CUDA(builder->error, cuGraphKernelNodeSetAttribute, *node,
                      CU_KERNEL_NODE_ATTRIBUTE_CLUSTER_DIMENSION, &cluster);
}

/* Programmatic dependent launch: `to` may start once every block of `from` has said so or ended. */
static besra_status add_programmatic_edge(const graph_builder *builder, CUgraphNode from,
                                          CUgraphNode to) {
#if CUDA_VERSION >= 12030
    CUgraphEdgeData edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                            .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    return BESRA_CUDA(builder->error, cuGraphAddDependencies_v2, builder->graph, &from, &to, &edge,
                      1);
#else
    (void)from, (void)to;
    return besra_cuda_status(CUDA_ERROR_NOT_SUPPORTED, "cuGraphAddDependencies", builder->error);
#endif
}

/* A launch may start early only if it waits for nothing but the kernel before it in its lane. */
static besra_status append(const graph_builder *builder, const besra_cuda_launch *launch,
                           dependencies other_lanes, lane_end *end) {
    if (!launch->grid_x && !other_lanes.count) return BESRA_OK;
    lane_end previous = *end;
    end->is_kernel = launch->grid_x != 0;
    if (builder->device->overlaps_launches && previous.is_kernel && !other_lanes.count) {
        BESRA_TRY(add_kernel(builder, launch, other_lanes, &end->node));
        return add_programmatic_edge(builder, previous.node, end->node);
    }
    dependencies all = other_lanes;
    depend_on(&all, previous.node);
    if (end->is_kernel) return add_kernel(builder, launch, all, &end->node);
    return BESRA_CUDA(builder->error, cuGraphAddEmptyNode, &end->node, builder->graph, all.nodes,
                      all.count);
}

static besra_status append_row(const graph_builder *builder, const besra_cuda_launch *launches,
                               int count, lane_end *end) {
    for (int i = 0; i < count; i++)
        BESRA_TRY(append(builder, &launches[i], (dependencies){0}, end));
    return BESRA_OK;
}

/* `done` gets the node that ends each launch. Launch 0 is the one before the steps. */
static besra_status add_lanes(const graph_builder *builder, const besra_plan *plan,
                              const besra_cuda_launch *launches, int count, CUgraphNode *done) {
    lane_end ends[BESRA_MOST_LANES] = {0};
    int awaited[BESRA_MOST_LANES][BESRA_MOST_LANES] = {0}; /* By a lane: another's latest launch. */
    BESRA_TRY(append_row(builder, launches, 1, &ends[0]));
    done[0] = ends[0].node;
    int after_steps = 1 + plan->detect_step_count;
    for (int i = 1; i < after_steps; i++) {
        const besra_step_order *order = &plan->order[i - 1];
        lane_end *end = &ends[order->lane];
        dependencies other_lanes = {0};
        for (int lane = 0; lane < plan->lane_count; lane++) {
            int needed = 1 + order->after[lane];
            bool forks_from_it = !end->node && lane == 0;
            if (lane == order->lane || (needed <= awaited[order->lane][lane] && !forks_from_it))
                continue;
            depend_on(&other_lanes, done[needed]);
            awaited[order->lane][lane] = needed;
        }
        BESRA_TRY(append(builder, &launches[i], other_lanes, end));
        done[i] = end->node;
    }
    dependencies branches = {0};
    for (int lane = 1; lane < plan->lane_count; lane++) depend_on(&branches, ends[lane].node);
    BESRA_TRY(append(builder, &launches[after_steps], branches, &ends[0]));
    return append_row(builder, launches + after_steps + 1, count - after_steps - 1, &ends[0]);
}

static besra_status add_launches(const graph_builder *builder, const besra_plan *plan,
                                 const besra_cuda_launch *launches, int count) {
    if (!plan || !plan->order) return append_row(builder, launches, count, &(lane_end){0});
    CUgraphNode *done = calloc((size_t)count, sizeof(CUgraphNode));
    if (!done) return BESRA_OUT_OF_MEMORY(builder->error);
    besra_status status = add_lanes(builder, plan, launches, count, done);
    free(done);
    return status;
}

besra_status besra_cuda_graph_create_in_lanes(const besra_cuda_device *device,
                                              const besra_plan *plan,
                                              const besra_cuda_launch *launches, int count,
                                              CUgraphExec *graph, besra_error *error) {
    besra_cuda_graph_release(graph);
    graph_builder builder = {.device = device, .error = error};
    BESRA_CUDA_TRY(error, cuGraphCreate, &builder.graph, 0);
    besra_status status = add_launches(&builder, plan, launches, count);
    if (status == BESRA_OK)
        status = BESRA_CUDA(error, cuGraphInstantiateWithFlags, graph, builder.graph, 0);
    besra_driver.cuGraphDestroy(builder.graph);
    return status;
}

besra_status besra_cuda_graph_create(const besra_cuda_device *device,
                                     const besra_cuda_launch *launches, int count,
                                     CUgraphExec *graph, besra_error *error) {
    return besra_cuda_graph_create_in_lanes(device, NULL, launches, count, graph, error);
}

void besra_cuda_graph_release(CUgraphExec *graph) {
    if (*graph) besra_driver.cuGraphExecDestroy(*graph);
    *graph = NULL;
}

besra_status besra_cuda_time(const besra_cuda_device *device, const besra_cuda_queue *queue,
                             const besra_cuda_launch *launches, int count, double *times,
                             size_t runs, besra_error *error) {
    CUgraphExec graph = NULL;
    besra_status status = besra_cuda_graph_create(device, launches, count, &graph, error);
    for (size_t i = 0; i < runs && status == BESRA_OK; i++) {
        status = besra_cuda_queue_replay(queue, graph, error);
        if (status == BESRA_OK) status = besra_cuda_queue_finish(queue, &times[i], error);
    }
    besra_cuda_graph_release(&graph);
    return status;
}
