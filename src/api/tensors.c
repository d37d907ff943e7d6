/* Raw tensors in and out. */
#include <stdio.h>

#include "api/engine.h"

void besra_f16_to_f32(const void *from, float *to, size_t count) {
    for (size_t i = 0; i < count; i++) to[i] = besra_load_real(from, true, (int64_t)i);
}

void besra_f32_to_f16(const float *from, void *to, size_t count) {
    for (size_t i = 0; i < count; i++) besra_store_real(to, true, (int64_t)i, from[i]);
}

size_t besra_port_size(const besra_port *port) {
    return (size_t)besra_shape_count(&port->value->shape) * besra_type_size(port->type);
}

const besra_port *besra_engine_outputs(const besra_engine *engine, int *count) {
    const besra_graph *graph = &engine->instance.graph;
    const besra_tail *tail = engine->instance.tail;
    *count = tail ? tail->output_count : graph->output_count - graph->plane_count;
    return tail ? tail->outputs : graph->outputs;
}

/* `is_variable` has a flag for each port, or is NULL. */
static besra_status describe_port(const besra_port *ports, const bool *is_variable, int count,
                                  size_t index, besra_tensor_info *info, size_t size,
                                  besra_error *error) {
    BESRA_REQUIRE(error, info, "info is NULL");
    BESRA_REQUIRE(error, index < (size_t)count, "index is %zu; expected less than %d", index,
                  count);
    const besra_port *port = &ports[index];
    besra_tensor_info ours = {
        port->name, port->type, (uint32_t)port->value->shape.rank, {0}, besra_port_size(port)};
    besra_view view = besra_port_view(port, NULL);
    memcpy(ours.dims, view.shape.dims, sizeof ours.dims);
    ours.is_variable = is_variable && is_variable[index];
    if (ours.is_variable) ours.data = view.data;
    besra_sized_write(info, size, &ours, sizeof ours);
    return BESRA_OK;
}

besra_status besra_engine_get_input(const besra_engine *engine, size_t index,
                                    besra_tensor_info *info, size_t size, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    return describe_port(engine->instance.graph.inputs, NULL, engine->instance.graph.input_count,
                         index, info, size, error);
}

besra_status besra_engine_get_output(const besra_engine *engine, size_t index,
                                     besra_tensor_info *info, size_t size, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    int count;
    const besra_port *ports = besra_engine_outputs(engine, &count);
    return describe_port(ports, engine->instance.tail ? engine->instance.tail->is_variable : NULL,
                         count, index, info, size, error);
}

static besra_status read_tensors(const char *role, const besra_port *ports, const bool *is_variable,
                                 int port_count, const besra_tensor *given, size_t count,
                                 besra_tensor *out, besra_error *error) {
    BESRA_REQUIRE(error, count == (size_t)port_count, "%zu %s were passed; the engine has %d",
                  count, role, port_count);
    for (size_t i = 0; i < count; i++) {
        const besra_port *port = &ports[i];
        besra_tensor *tensor = &out[i];
        BESRA_TRY(besra_sized_read_item(tensor, sizeof *tensor, given, i, role, error));
        if (is_variable && is_variable[i]) {
            BESRA_REQUIRE(error, !tensor->data,
                          "%s[%zu] has data, but the shape of `%s` depends on the input; pass "
                          "none, and get it from besra_engine_get_output",
                          role, i, port->name);
            continue;
        }
        BESRA_REQUIRE(error, tensor->size == besra_port_size(port),
                      "%s[%zu].size is %zu; expected %zu bytes for `%s`, which is %s", role, i,
                      tensor->size, besra_port_size(port), port->name,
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

static besra_status run_with_tail(besra_engine *engine, const besra_tensor *in,
                                  const besra_tensor *out, int *not_finite, besra_error *error) {
    const besra_tail *tail = engine->instance.tail;
    for (int i = 0; i < tail->output_count; i++)
        BESRA_REQUIRE(error,
                      out[i].memory == BESRA_MEMORY_HOST ||
                          engine->runner->backend == &besra_cpu_backend,
                      "outputs[%d] is on the device; expected host memory, since the last nodes of "
                      "%s run there",
                      i, engine->model->name);
    BESRA_TRY(besra_engine_run_with_tail(engine, NULL, in, not_finite, error));
    for (int i = 0; i < tail->output_count; i++)
        if (!tail->is_variable[i])
            memcpy(out[i].data, tail->outputs[i].value->constant, out[i].size);
    return BESRA_OK;
}

besra_status besra_engine_run(besra_engine *engine, const besra_tensor *inputs, size_t input_count,
                              const besra_tensor *outputs, size_t output_count,
                              besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    BESRA_TRY(besra_engine_require_idle(engine, error));
    const besra_instance *instance = &engine->instance;
    const besra_graph *graph = &instance->graph;
    if (instance->cannot_run)
        return BESRA_FAIL(
            error, BESRA_ERR_UNSUPPORTED,
            "%s can only detect at this batch, because %s; export it with a dynamic batch",
            engine->model->name, instance->cannot_run);
    int count, not_finite;
    const besra_port *ports = besra_engine_outputs(engine, &count);
    besra_tensor *in = engine->tensors, *out = in + graph->input_count;
    BESRA_TRY(read_tensors("inputs", graph->inputs, NULL, graph->input_count, inputs, input_count,
                           in, error));
    BESRA_TRY(read_tensors("outputs", ports, instance->tail ? instance->tail->is_variable : NULL,
                           count, outputs, output_count, out, error));
    BESRA_TRY(instance->tail ? run_with_tail(engine, in, out, &not_finite, error)
                             : engine->runner->backend->run(engine->runner, NULL, in, out,
                                                            &not_finite, error));
    if (not_finite < 0) return BESRA_OK;
    char where[256];
    snprintf(where, sizeof where, "in its %s `%s`", instance->tail ? "tensor" : "output",
             graph->outputs[not_finite].name);
    return besra_engine_not_finite(engine, where, error);
}
