/* Graphs of kernels. Of the nodes that are ready, the one that was added last runs first, so that
 * a missing edge between branches shows. */
#include <algorithm>
#include <deque>
#include <memory>
#include <optional>

#include "emulator.h"

using namespace emulator;

struct CUgraphNode_st {
    std::optional<Launch> launch;
    std::vector<CUgraphNode> after;
    CUgraphNode overlapped; /* The start of its programmatic edge. */
    bool is_placed;
};

struct CUgraph_st : Counted {
    std::deque<CUgraphNode_st> nodes;
};

struct CUgraphExec_st : Counted {
    std::shared_ptr<std::vector<Launch>> launches = std::make_shared<std::vector<Launch>>();
};

static CUresult add_node(CUgraphNode *node, CUgraph graph, const CUgraphNode *after, size_t count,
                         std::optional<Launch> launch) {
    for (size_t i = 0; i < count; i++)
        if (!after[i] || std::count(after, after + i, after[i])) return CUDA_ERROR_INVALID_VALUE;
    graph->nodes.push_back({std::move(launch), {after, after + count}, nullptr, false});
    *node = &graph->nodes.back();
    return CUDA_SUCCESS;
}

static bool is_ready(const CUgraphNode_st &node) {
    auto is_placed = [](CUgraphNode other) { return other->is_placed; };
    return !node.is_placed && std::all_of(node.after.begin(), node.after.end(), is_placed);
}

CUresult cuGraphCreate(CUgraph *graph, unsigned) {
    DRIVER_CALL;
    *graph = new CUgraph_st;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    DRIVER_CALL;
    delete graph;
    return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS *given) {
    DRIVER_CALL_IN_CONTEXT;
    Launch launch;
    if (CUresult refusal = describe_launch(*given, &launch)) return refusal;
    return add_node(node, graph, after, count, launch);
}

CUresult cuGraphAddEmptyNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                             size_t count) {
    DRIVER_CALL;
    return add_node(node, graph, after, count, std::nullopt);
}

/* Besra sets only the size of a cluster, for the wgmma kernels. */
CUresult cuGraphKernelNodeSetAttribute(CUgraphNode, CUkernelNodeAttrID,
                                       const CUkernelNodeAttrValue *) {
    return CUDA_ERROR_NOT_SUPPORTED;
}

/* Besra adds only programmatic edges so, which must join two kernels. */
CUresult cuGraphAddDependencies_v2(CUgraph, const CUgraphNode *from, const CUgraphNode *to,
                                   const CUgraphEdgeData *edges, size_t count) {
    DRIVER_CALL;
    for (size_t i = 0; i < count; i++) {
        std::vector<CUgraphNode> &after = to[i]->after;
        if (edges[i].type != CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC || !from[i]->launch ||
            !to[i]->launch || std::count(after.begin(), after.end(), from[i]))
            return CUDA_ERROR_INVALID_VALUE;
        after.push_back(from[i]);
        to[i]->overlapped = from[i];
    }
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long) {
    DRIVER_CALL_IN_CONTEXT;
    auto made = std::make_unique<CUgraphExec_st>();
    for (CUgraphNode_st &node : graph->nodes) node.is_placed = false;
    CUgraphNode previous = nullptr;
    for (size_t placed = 0; placed < graph->nodes.size(); placed++) {
        auto node = std::find_if(graph->nodes.rbegin(), graph->nodes.rend(), is_ready);
        if (node == graph->nodes.rend()) return CUDA_ERROR_INVALID_VALUE;
        node->is_placed = true;
        if (!node->launch) continue;
        node->launch->starts_early = previous && node->overlapped == previous;
        made->launches->push_back(*node->launch);
        previous = &*node;
    }
    *executable = made.release();
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    DRIVER_CALL_IN_CONTEXT;
    delete executable;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    DRIVER_CALL_IN_CONTEXT;
    return enqueue(stream, [launches = executable->launches] {
        std::vector<const Launch *> row;
        for (const Launch &launch : *launches) row.push_back(&launch);
        run_in_a_row(row);
    });
}
