#include "import/onnx/operators.h"

#include <stdio.h>

#include "import/onnx/ops.h"

enum { MOST_LISTED = 48 };

static const onnx_operator *const lists[] = {
    onnx_window_operators, onnx_einsum_operators,  onnx_attention_operators,
    onnx_norm_operators,   onnx_math_operators,    onnx_shape_operators,
    onnx_index_operators,  onnx_resize_operators,  onnx_quantised_operators,
    onnx_host_operators,   onnx_runtime_operators, onnx_plugin_operators,
    onnx_region_operators};

const char *onnx_operator_name(size_t index, const char **limits) {
    if (limits) *limits = NULL;
    for (size_t i = 0; i < BESRA_COUNT(lists); i++) {
        for (const onnx_operator *op = lists[i]; op->name; op++) {
            if (index-- != 0) continue;
            if (limits) *limits = op->limits;
            return op->name;
        }
    }
    return NULL;
}

static const onnx_operator *operator_for(const onnx_node *node) {
    bool is_standard = !*node->domain || strcmp(node->domain, "ai.onnx") == 0;
    for (size_t i = 0; i < BESRA_COUNT(lists); i++)
        for (const onnx_operator *op = lists[i]; op->name; op++)
            if (strcmp(op->name, node->op) == 0 && (is_standard || op->is_plugin)) return op;
    return NULL;
}

typedef struct {
    const onnx_node *first[MOST_LISTED];
    int counts[MOST_LISTED], kinds;
} unknown_operators;

static void resolve_operators(onnx_graph *graph, unknown_operators *unknown) {
    for (onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (int i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].graph) resolve_operators(node->attributes[i].graph, unknown);
        if ((node->translation = operator_for(node))) continue;
        int kind = 0;
        while (kind < unknown->kinds && strcmp(unknown->first[kind]->op, node->op) != 0) kind++;
        if (kind == unknown->kinds && kind < MOST_LISTED) unknown->first[unknown->kinds++] = node;
        if (kind < MOST_LISTED) unknown->counts[kind]++;
    }
}

/* Node names are cut short as the list grows, so that every operator has room. */
void onnx_resolve_operators(besra_builder *b, onnx_file *file) {
    unknown_operators unknown = {0};
    resolve_operators(&file->graph, &unknown);
    char list[820] = "";
    size_t length = 0;
    for (int i = 0; i < unknown.kinds && length < sizeof list; i++) {
        const onnx_node *node = unknown.first[i];
        char more[24] = "";
        int room = 800 / unknown.kinds - 32, size = (int)strnlen(node->name, 4096);
        if (unknown.counts[i] > 1)
            snprintf(more, sizeof more, " and %d more", unknown.counts[i] - 1);
        length += (size_t)snprintf(list + length, sizeof list - length, ", %.40s%s%.40s",
                                   node->domain, *node->domain ? "." : "", node->op);
        if (room > 0 && length < sizeof list)
            length += (size_t)snprintf(list + length, sizeof list - length, " (`%s`%s)",
                                       node->name + BESRA_MAX(size - room, 0), more);
    }
    if (unknown.kinds)
        BESRA_BUILD_FAIL(b, BESRA_ERR_UNSUPPORTED,
                         "Besra does not compute %s. docs/operators.md lists what it does",
                         list + 2);
}
