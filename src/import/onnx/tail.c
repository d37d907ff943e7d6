/* Running the nodes that were deferred. */

#include "import/onnx/ops.h"
#include "import/onnx/source.h"

typedef struct {
    besra_tail base;
    onnx_translator translator; /* As it was at the end of the graph. */
    const onnx_port *ports;
    int32_t *boundary; /* The tensor that each of the graph's outputs is. */
    besra_value *shapes;
    int boundary_count;
} onnx_tail;

typedef struct {
    onnx_tail *tail;
    onnx_translator translator;
    const besra_tensor *given; /* NULL for zeros. */
} tail_run;

besra_type onnx_output_type(onnx_translator *t, const onnx_port *port, const besra_value *value) {
    besra_type declared = onnx_port_type(port->element);
    BESRA_SUPPORT(
        t->b, !port->element || declared >= 0,
        "its output `%s` is %s; expected FLOAT, FLOAT16, INT64, INT32, INT8, UINT8 or BOOL",
        t->file->tensors[port->tensor].name, onnx_type_name(port->element));
    return port->element ? declared : value ? value->type : BESRA_F32;
}

static void start_again(onnx_translator *t, besra_builder *b) {
    t->b = b;
    t->hints = NULL;
    t->node = NULL;
    t->slots = memcpy(BESRA_BUILD_NEW(b, onnx_slot, t->file->tensor_count), t->slots,
                      (size_t)t->file->tensor_count * sizeof *t->slots);
}

static void draw_sketch(const besra_tail *base, besra_builder *b, const besra_port *boundary,
                        besra_sketch *sketch) {
    const onnx_tail *tail = (const onnx_tail *)base;
    onnx_translator t = tail->translator;
    start_again(&t, b);
    t.sketch = sketch;
    t.sketch_choice = sketch->keeps_all ? onnx_skip_choice : onnx_sketch_choice;
    sketch->choices = BESRA_BUILD_NEW(b, besra_choice, t.file->node_count);
    sketch->outputs = BESRA_BUILD_NEW(b, besra_value *, base->output_count);
    for (int i = 0; i < tail->boundary_count; i++)
        t.slots[tail->boundary[i]] = (onnx_slot){boundary[i].value};
    for (int i = 0; i < t.tail_count; i++) onnx_translate(&t, t.tail[i]);
    for (int i = 0; i < base->output_count; i++) {
        sketch->outputs[i] = onnx_value(&t, tail->ports[i].tensor);
        BESRA_EXPECT(b, sketch->outputs[i] || sketch->keeps_all, "no node gives its output");
    }
}

static void compute(besra_builder *b, void *context) {
    tail_run *run = context;
    onnx_tail *tail = run->tail;
    onnx_translator *t = &run->translator;
    start_again(t, b);
    t->thresholds = tail->base.thresholds;
    for (int i = 0; i < tail->boundary_count; i++) {
        const besra_value *like = &tail->shapes[i];
        void *zeros;
        t->slots[tail->boundary[i]] = (onnx_slot){
            run->given ? besra_build_value(b, like->type, like->shape, run->given[i].data)
                       : besra_build_blank(b, like->type, like->shape, &zeros)};
    }
    for (int i = 0; i < t->tail_count; i++) onnx_translate(t, t->tail[i]);
    t->node = NULL;
    for (int i = 0; i < tail->base.output_count; i++) {
        besra_port *port = &tail->base.outputs[i];
        besra_value *value = onnx_value(t, tail->ports[i].tensor);
        BESRA_EXPECT(t->b, value, "no node gives its output `%s`", port->name);
        if (!run->given) port->type = onnx_output_type(t, &tail->ports[i], value);
        BESRA_EXPECT(
            t->b,
            !run->given || tail->base.is_variable[i] ||
                besra_shape_equal(&value->shape, &tail->shapes[tail->boundary_count + i].shape),
            "its output `%s` changed its shape to %s", port->name,
            besra_shape_format(&value->shape).text);
        port->value = besra_build_cast(b, value, port->type);
    }
}

/* Until a run succeeds, the outputs are shapes without data. */
static besra_status run_within(onnx_tail *tail, besra_builder *b, const besra_tensor *given) {
    tail_run run = {tail, tail->translator, given};
    besra_graph_free(&tail->base.results);
    b->graph = &tail->base.results, b->name = "";
    besra_status status = besra_build_run(b, compute, &run);
    if (status != BESRA_OK) onnx_blame(&run.translator, b->error);
    for (int i = 0; i < tail->base.output_count; i++) {
        besra_value *shape = &tail->shapes[tail->boundary_count + i];
        if (status == BESRA_OK && !given)
            *shape = (besra_value){.name = "",
                                   .type = tail->base.outputs[i].type,
                                   .shape = tail->base.outputs[i].value->shape};
        if (status != BESRA_OK || !given) tail->base.outputs[i].value = shape;
    }
    return status;
}

static besra_status run_tail(besra_tail *base, const besra_tensor *given, besra_error *error) {
    return run_within(
        (onnx_tail *)base,
        &(besra_builder){.error = error, .bytes_left = INT64_MAX, .work_left = INT64_MAX}, given);
}

/* Zeros may be no valid input where they decide a shape. Those shapes then stay as declared, as
 * they do where learning them would slow the loading. */
static void learn_shapes(onnx_translator *t, onnx_tail *tail) {
    enum { MOST_TRIAL_BYTES = 16 << 20, MOST_TRIAL_WORK = 1 << 28 };
    besra_error why;
    besra_builder trial = {
        .error = &why, .bytes_left = t->b->bytes_left, .work_left = t->b->work_left};
    bool any_variable = false;
    for (int i = 0; i < t->tail_count; i++)
        for (int output = 0; output < t->tail[i]->output_count; output++)
            any_variable |= t->slots[t->tail[i]->outputs[output]].is_variable;
    if (any_variable) {
        trial.bytes_left = BESRA_MIN(trial.bytes_left, MOST_TRIAL_BYTES);
        trial.work_left = BESRA_MIN(trial.work_left, MOST_TRIAL_WORK);
    }
    for (int i = 0; i < tail->boundary_count; i++)
        trial.bytes_left += 8 * besra_shape_count(&tail->shapes[i].shape);
    besra_status status = run_within(tail, &trial, NULL);
    besra_graph_free(&tail->base.results);
    if (status != BESRA_OK && (!any_variable || status == BESRA_ERR_MEMORY))
        BESRA_BUILD_FAIL(t->b, status, "%s", why.message);
    for (int i = 0; status != BESRA_OK && i < tail->base.output_count; i++)
        tail->base.is_variable[i] = true;
}

besra_tail *onnx_make_tail(onnx_translator *t, const onnx_port *outputs, int output_count) {
    besra_builder *b = t->b;
    onnx_tail *tail = BESRA_BUILD_NEW(b, onnx_tail, 1);
    tail->base = (besra_tail){run_tail, BESRA_BUILD_NEW(b, besra_port, output_count),
                              BESRA_BUILD_NEW(b, bool, output_count), output_count, t->tail_count};
    tail->base.sketch = draw_sketch;
    tail->ports = outputs;
    for (int i = 0; i < output_count; i++) {
        const besra_value *value = onnx_value(t, outputs[i].tensor);
        t->slots[outputs[i].tensor].is_boundary |= value && !value->constant;
        tail->base.is_variable[i] = t->slots[outputs[i].tensor].is_variable;
        tail->base.outputs[i] = (besra_port){t->file->tensors[outputs[i].tensor].name,
                                             onnx_output_type(t, &outputs[i], value)};
    }
    tail->boundary = BESRA_BUILD_NEW(b, int32_t, t->file->tensor_count);
    for (int32_t tensor = 0; tensor < t->file->tensor_count; tensor++)
        if (t->slots[tensor].is_boundary) tail->boundary[tail->boundary_count++] = tensor;
    tail->shapes = BESRA_BUILD_NEW(b, besra_value, tail->boundary_count + output_count);
    for (int i = 0; i < tail->boundary_count; i++) {
        besra_value *value = t->slots[tail->boundary[i]].value;
        tail->shapes[i] = *value;
        besra_build_output(
            b, (besra_port){t->file->tensors[tail->boundary[i]].name, value->type, value});
    }
    for (int i = 0; i < output_count; i++) {
        besra_value *unknown = &tail->shapes[tail->boundary_count + i];
        *unknown = (besra_value){.name = "",
                                 .type = tail->base.outputs[i].type,
                                 .shape = {BESRA_MAX(outputs[i].shape.rank, 0)}};
        for (int axis = 0; axis < unknown->shape.rank; axis++)
            unknown->shape.dims[axis] = BESRA_MAX(outputs[i].shape.dims[axis], 0);
    }
    tail->translator = *t;
    learn_shapes(t, tail);
    return &tail->base;
}
