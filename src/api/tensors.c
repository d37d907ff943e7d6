/* Raw tensors in and out. */
#include <stdio.h>

#include "api/engine.h"

void besra_f16_to_f32(const void *from, float *to, size_t count) {
    for (size_t i = 0; i < count; i++) to[i] = besra_load_real(from, true, (int64_t)i);
}

void besra_f32_to_f16(const float *from, void *to, size_t count) {
    for (size_t i = 0; i < count; i++) besra_store_real(to, true, (int64_t)i, from[i]);
}

static size_t port_size(const besra_port *port) {
    return (size_t)besra_shape_count(&port->value->shape) * besra_type_size(port->type);
}

static besra_status describe_port(const besra_port *ports, int count, size_t index,
                                  besra_tensor_info *info, size_t size, besra_error *error) {
    BESRA_REQUIRE(error, info, "info is NULL");
    BESRA_REQUIRE(error, index < (size_t)count, "index is %zu; expected less than %d", index,
                  count);
    const besra_port *port = &ports[index];
    besra_tensor_info ours = {
        port->name, port->type, (uint32_t)port->value->shape.rank, {0}, port_size(port)};
    memcpy(ours.dims, port->value->shape.dims, sizeof ours.dims);
    besra_sized_write(info, size, &ours, sizeof ours);
    return BESRA_OK;
}

besra_status besra_engine_get_input(const besra_engine *engine, size_t index,
                                    besra_tensor_info *info, size_t size, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    return describe_port(engine->graph.inputs, engine->graph.input_count, index, info, size, error);
}

besra_status besra_engine_get_output(const besra_engine *engine, size_t index,
                                     besra_tensor_info *info, size_t size, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    return describe_port(engine->graph.outputs, engine->graph.output_count, index, info, size,
                         error);
}

static besra_status read_tensors(const char *role, const besra_port *ports, int port_count,
                                 const besra_tensor *given, size_t count, besra_tensor *out,
                                 besra_error *error) {
    BESRA_REQUIRE(error, count == (size_t)port_count, "%zu %s were passed; the engine has %d",
                  count, role, port_count);
    for (size_t i = 0; i < count; i++) {
        const besra_port *port = &ports[i];
        besra_tensor *tensor = &out[i];
        BESRA_TRY(besra_sized_read_item(tensor, sizeof *tensor, given, i, role, error));
        BESRA_REQUIRE(error, tensor->size == port_size(port),
                      "%s[%zu].size is %zu; expected %zu bytes for `%s`, which is %s", role, i,
                      tensor->size, port_size(port), port->name,
                      besra_shape_format(&port->value->shape).text);
        BESRA_REQUIRE(error,
                      tensor->data && (uintptr_t)tensor->data % besra_type_size(port->type) == 0,
                      "%s[%zu].data is NULL, or not aligned to its element size", role, i);
        BESRA_REQUIRE(
            error, tensor->memory == BESRA_MEMORY_HOST || tensor->memory == BESRA_MEMORY_DEVICE,
            "%s[%zu].memory is %d; expected a BESRA_MEMORY_ value", role, i, tensor->memory);
    }
    return BESRA_OK;
}

besra_status besra_engine_run(besra_engine *engine, const besra_tensor *inputs, size_t input_count,
                              const besra_tensor *outputs, size_t output_count,
                              besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    BESRA_TRY(besra_engine_require_idle(engine, error));
    const besra_graph *graph = &engine->graph;
    besra_tensor *in = engine->tensors, *out = in + graph->input_count;
    BESRA_TRY(
        read_tensors("inputs", graph->inputs, graph->input_count, inputs, input_count, in, error));
    BESRA_TRY(read_tensors("outputs", graph->outputs, graph->output_count, outputs, output_count,
                           out, error));
    int not_finite;
    BESRA_TRY(engine->runner->backend->run(engine->runner, in, out, &not_finite, error));
    if (not_finite < 0) return BESRA_OK;
    char where[256];
    snprintf(where, sizeof where, "in its output `%s`", graph->outputs[not_finite].name);
    return besra_engine_not_finite(engine, where, error);
}
