/* Raw tensors in and out. */
#include "base/sized.h"
#include "engine/engine.h"
#include "engine/inspect.h"

void besra_f16_to_f32(const void *from, float *to, size_t count) {
    for (size_t i = 0; i < count; i++) to[i] = besra_load_real(from, BESRA_F16, (int64_t)i);
}

void besra_f32_to_f16(const float *from, void *to, size_t count) {
    for (size_t i = 0; i < count; i++) besra_store_real(to, BESRA_F16, (int64_t)i, from[i]);
}

static besra_status describe_port(besra_port_list list, size_t index, besra_tensor_info *info,
                                  size_t size, besra_error *error) {
    BESRA_REQUIRE(error, info, "info is NULL");
    BESRA_REQUIRE(error, index < (size_t)list.count, "index is %zu; expected less than %d", index,
                  list.count);
    besra_tensor_info ours = besra_port_info(list, (int)index);
    besra_sized_write(info, size, &ours, sizeof ours);
    return BESRA_OK;
}

besra_status besra_engine_get_input(const besra_engine *engine, size_t index,
                                    besra_tensor_info *info, size_t size, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    return describe_port(besra_network_inputs(besra_engine_network(engine)), index, info, size,
                         error);
}

besra_status besra_engine_get_output(const besra_engine *engine, size_t index,
                                     besra_tensor_info *info, size_t size, besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    return describe_port(besra_network_outputs(besra_engine_network(engine)), index, info, size,
                         error);
}

static besra_status read_tensors(const char *role, besra_port_list list, const besra_tensor *given,
                                 size_t count, besra_tensor *out, besra_error *error) {
    BESRA_REQUIRE(error, count == (size_t)list.count, "%zu %s were passed; the engine has %d",
                  count, role, list.count);
    for (size_t i = 0; i < count; i++) {
        const besra_port *port = &list.ports[i];
        besra_tensor *tensor = &out[i];
        BESRA_TRY(besra_sized_read_item(tensor, sizeof *tensor, given, i, role, error));
        if (list.is_variable && list.is_variable[i]) {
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

besra_status besra_engine_run(besra_engine *engine, const besra_tensor *inputs, size_t input_count,
                              const besra_tensor *outputs, size_t output_count,
                              besra_error *error) {
    BESRA_REQUIRE_POINTER(error, engine);
    BESRA_TRY(besra_engine_require_idle(engine, error));
    const besra_network *network = besra_engine_network(engine);
    if (network->instance.cannot_run)
        return BESRA_FAIL(
            error, BESRA_ERR_UNSUPPORTED,
            "%s can only detect at this batch, because %s; export it with a dynamic batch",
            network->model->name, network->instance.cannot_run);
    besra_tensor *in = network->tensors;
    BESRA_TRY(
        read_tensors("inputs", besra_network_inputs(network), inputs, input_count, in, error));
    besra_tensor *out = in + input_count;
    BESRA_TRY(
        read_tensors("outputs", besra_network_outputs(network), outputs, output_count, out, error));
    return besra_engine_run_tensors(engine, in, out, error);
}
