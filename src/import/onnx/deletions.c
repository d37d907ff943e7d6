/* ONNX Runtime's quantiser deletes a Relu or a Clip, and leaves its work to a range. But it keeps
 * the float network's value_info. So a tensor that is declared there, and that nothing computes,
 * shows that an activation of its shape was deleted. */
#include "import/onnx/deletions.h"

#include <stdlib.h>

/* What the quantiser appends to a tensor's name, in the QDQ form, in the QOperator form, and after
 * a Split in that. */
static const char *const quantised_suffixes[] = {"_QuantizeLinear_Output", "_quantized",
                                                 "quantized"};

static int compare_shapes(const void *one, const void *other) {
    const besra_shape *a = &((const onnx_port *)one)->shape;
    const besra_shape *b = &((const onnx_port *)other)->shape;
    if (a->rank != b->rank) return a->rank < b->rank ? -1 : 1;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->dims[axis] != b->dims[axis]) return a->dims[axis] < b->dims[axis] ? -1 : 1;
    return 0;
}

/* 0 if the file has none. */
static int32_t quantised_form(besra_builder *b, const onnx_parser *parser, int32_t tensor) {
    for (size_t i = 0; i < BESRA_COUNT(quantised_suffixes); i++) {
        const char *name = besra_region_format(
            &b->graph->region, "%s%s", parser->file->tensors[tensor].name, quantised_suffixes[i]);
        if (!name) BESRA_BUILD_CHECK(b, BESRA_OUT_OF_MEMORY(b->error));
        int32_t found = onnx_find_tensor(parser, name);
        if (found) return found;
    }
    return 0;
}

/* In the QOperator form, a deleted activation's name may live on as that of a dequantised tensor.
 * The quantiser declares no other such tensor, though later tools do. */
static bool *find_computed(besra_builder *b, const onnx_file *file, bool is_untouched) {
    bool *is_computed = BESRA_BUILD_NEW(b, bool, file->tensor_count);
    for (int i = 0; i < file->tensor_count; i++) is_computed[i] = file->tensors[i].constant != NULL;
    for (int i = 0; i < file->graph.input_count; i++)
        is_computed[file->graph.inputs[i].tensor] = true;
    for (int i = 0; i < file->graph.node_count; i++) {
        const onnx_node *node = &file->graph.nodes[i];
        if (is_untouched && strcmp(node->op, "DequantizeLinear") == 0) continue;
        for (int j = 0; j < node->output_count; j++) is_computed[node->outputs[j]] = true;
    }
    return is_computed;
}

/* A later tool that infers shapes declares the levels too, and may have dropped the rest. */
static bool is_as_the_quantiser_left_it(const onnx_port *declared, int count) {
    for (int i = 0; i < count; i++) {
        besra_type type = onnx_port_type(declared[i].element);
        if (type == BESRA_U8 || type == BESRA_I8) return false;
    }
    return true;
}

void onnx_find_deletions(besra_builder *b, const onnx_parser *parser) {
    onnx_file *file = parser->file;
    const onnx_port *declared = parser->declared;
    int declared_count = parser->declared_count;
    if (!declared_count) return;
    bool is_untouched = is_as_the_quantiser_left_it(declared, declared_count);
    int count = declared_count + file->graph.output_count;
    onnx_port *ports = BESRA_BUILD_NEW(b, onnx_port, count);
    for (int i = 0; i < count; i++)
        ports[i] = i < declared_count ? declared[i] : file->graph.outputs[i - declared_count];
    qsort(ports, (size_t)count, sizeof *ports, compare_shapes);

    const bool *is_computed = find_computed(b, file, is_untouched);
    int32_t *quantised = BESRA_BUILD_NEW(b, int32_t, count);
    for (int i = 0; i < count; i++) quantised[i] = quantised_form(b, parser, ports[i].tensor);

    besra_deletions deletions = {0};
    for (int first = 0, end = 0; first < count; first = end) {
        deletions = (besra_deletions){.shape = deletions.shape + 1};
        for (; end < count && compare_shapes(&ports[first], &ports[end]) == 0; end++)
            deletions.count += !quantised[end] && !is_computed[ports[end].tensor];
        if (!deletions.count && !is_untouched) continue;
        for (int i = first; i < end; i++)
            if (quantised[i]) file->tensors[quantised[i]].deletions = deletions;
    }
}
