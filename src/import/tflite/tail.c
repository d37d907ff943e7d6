/* The operators from a final top-k on, as in the exports of YOLOv10 and YOLO26. Head recognition
 * reads their sketch, and the engine's own selection then takes their place. They run, on the host,
 * only if that fails or if their tensors are asked for. */
#include "import/tflite/source.h"

typedef struct {
    besra_tail base;
    const lite_file *file;
    const lite_tensor **read; /* The tensors that it reads, and the graph's values of those. */
    besra_value *values;
    int read_count;
    besra_value *shapes; /* Of its outputs, without data. */
} lite_tail;

/* What does not depend on the picture is no output of the graph. `given` has the others. */
static void translate(const lite_tail *tail, tf_translator *t, besra_value *const *given,
                      besra_value **outputs) {
    for (int i = 0; i < tail->read_count; i++) {
        const besra_value *own = &tail->values[i];
        besra_value *value = own->constant
                                 ? besra_build_value(t->b, own->type, own->shape, own->constant)
                                 : *given++;
        tf_substitute(t, tail->read[i]->ref, value);
    }
    for (int i = 0; i < tail->base.output_count; i++)
        outputs[i] = tf_value(t, tail->file->outputs.at[i]->ref);
}

static void draw_sketch(const besra_tail *base, besra_builder *b, const besra_port *boundary,
                        besra_sketch *sketch) {
    const lite_tail *tail = (const lite_tail *)base;
    besra_value **given = BESRA_BUILD_NEW(b, besra_value *, tail->read_count);
    for (int i = 0, count = 0; i < tail->read_count; i++) {
        if (tail->values[i].constant) continue;
        given[count] = boundary[count].value;
        count++;
    }
    tf_translator t = tf_translator_for(b, &tail->file->graph);
    t.sketch = sketch;
    sketch->choices = BESRA_BUILD_NEW(b, besra_choice, base->node_count);
    sketch->outputs = BESRA_BUILD_NEW(b, besra_value *, base->output_count);
    translate(tail, &t, given, sketch->outputs);
}

typedef struct {
    lite_tail *tail;
    const besra_tensor *tensors;
    tf_translator translator;
} tail_run;

/* With constants as its inputs, translating it computes it. */
static void compute(besra_builder *b, void *context) {
    tail_run *run = context;
    lite_tail *tail = run->tail;
    besra_value **given = BESRA_BUILD_NEW(b, besra_value *, tail->read_count);
    for (int i = 0, count = 0; i < tail->read_count; i++) {
        const besra_value *like = &tail->values[i];
        if (like->constant) continue;
        given[count] = besra_build_value(b, like->type, like->shape, run->tensors[count].data);
        count++;
    }
    besra_value **outputs = BESRA_BUILD_NEW(b, besra_value *, tail->base.output_count);
    run->translator = tf_translator_for(b, &tail->file->graph);
    translate(tail, &run->translator, given, outputs);
    for (int i = 0; i < tail->base.output_count; i++)
        tail->base.outputs[i].value = besra_build_cast(b, outputs[i], tail->base.outputs[i].type);
}

static besra_status run_tail(besra_tail *base, const besra_tensor *given, besra_error *error) {
    tail_run run = {.tail = (lite_tail *)base, .tensors = given};
    for (int i = 0; i < base->output_count; i++) base->outputs[i].value = &run.tail->shapes[i];
    besra_graph_free(&base->results);
    besra_builder b = {.graph = &base->results,
                       .error = error,
                       .name = "",
                       .bytes_left = INT64_MAX,
                       .work_left = INT64_MAX};
    besra_status status = besra_build_run(&b, compute, &run);
    if (status != BESRA_OK) tf_blame(&run.translator, error);
    return status;
}

besra_tail *lite_make_tail(tf_translator *t, const lite_file *file) {
    besra_builder *b = t->b;
    int output_count = file->outputs.count;
    lite_tail *tail = BESRA_BUILD_NEW(b, lite_tail, 1);
    tail->base = (besra_tail){.run = run_tail,
                              .outputs = BESRA_BUILD_NEW(b, besra_port, output_count),
                              .is_variable = BESRA_BUILD_NEW(b, bool, output_count),
                              .output_count = output_count,
                              .node_count = file->chosen_count,
                              .sketch = draw_sketch};
    tail->file = file;
    tail->shapes = BESRA_BUILD_NEW(b, besra_value, output_count);
    for (int i = 0; i < output_count; i++) {
        besra_port port = lite_port_of(file->outputs.at[i], tf_value(t, file->outputs.at[i]->ref));
        tail->shapes[i] =
            (besra_value){.name = port.name, .type = port.type, .shape = port.value->shape};
        port.value = &tail->shapes[i];
        tail->base.outputs[i] = port;
    }
    int most = 0;
    for (int i = 0; i < file->tensor_count; i++) most += file->tensors[i].feeds_choice;
    tail->read = BESRA_BUILD_NEW(b, const lite_tensor *, most);
    tail->values = BESRA_BUILD_NEW(b, besra_value, most);
    for (const lite_tensor *own = file->tensors; own < file->tensors + file->tensor_count; own++) {
        if (!own->feeds_choice || own->stored) continue;
        besra_value *value = tf_value(t, own->ref);
        tail->read[tail->read_count] = own;
        tail->values[tail->read_count++] = *value;
        if (!value->constant)
            besra_build_output(
                b, (besra_port){.name = own->name, .type = value->type, .value = value});
    }
    return &tail->base;
}
