/* Reads the first subgraph of a .tflite file. */
#include <stdio.h>

#include "import/tflite/nodes.h"

enum { MODEL_VERSION = 0, SCHEMA_VERSION = 3 };
enum { SUBGRAPH_TENSORS, SUBGRAPH_INPUTS, SUBGRAPH_OUTPUTS, SUBGRAPH_OPERATORS };
enum { OPERATOR_CODE, OPERATOR_INPUTS, OPERATOR_OUTPUTS };

static lite_tensors read_tensor_list(const lite_file *file, flat_table table, int slot,
                                     bool allows_gaps) {
    besra_builder *b = table.b;
    flat_list numbers = flat_list_in(table, slot, FLAT_INT);
    BESRA_SUPPORT(b, numbers.count >= 1 && numbers.count <= LITE_MAX_TENSORS,
                  "has a list of %lld inputs or outputs; expected 1 to %d",
                  (long long)numbers.count, LITE_MAX_TENSORS);
    lite_tensors list = {BESRA_BUILD_NEW(b, lite_tensor *, numbers.count), (int)numbers.count};
    for (int i = 0; i < list.count; i++) {
        int64_t number = flat_int_at(numbers, i);
        if (number == -1 && allows_gaps && i > 0) continue;
        BESRA_EXPECT(b, number >= 0 && number < file->tensor_count,
                     "refers to tensor %lld, and has %d; the file is damaged", (long long)number,
                     file->tensor_count);
        list.at[i] = &file->tensors[number];
    }
    return list;
}

static void read_tensors(flat_table model, flat_table subgraph, lite_file *file) {
    besra_builder *b = model.b;
    flat_list tables = flat_list_in(subgraph, SUBGRAPH_TENSORS, FLAT_REFERENCE);
    BESRA_SUPPORT(b, tables.count <= LITE_MAX_TENSORS, "has %lld tensors, over the limit of %d",
                  (long long)tables.count, LITE_MAX_TENSORS);
    file->tensor_count = (int)tables.count;
    file->tensors = BESRA_BUILD_NEW(b, lite_tensor, tables.count);
    for (int i = 0; i < file->tensor_count; i++) {
        lite_read_tensor(model, flat_table_at(tables, i), &file->tensors[i]);
        b->name = "";
    }
    file->inputs = read_tensor_list(file, subgraph, SUBGRAPH_INPUTS, false);
    file->outputs = read_tensor_list(file, subgraph, SUBGRAPH_OUTPUTS, false);
}

typedef struct {
    char text[600];
    bool has_nms;
} unknown_operators;

static void note_unknown(besra_builder *b, unknown_operators *list, const char *name) {
    BESRA_SUPPORT(
        b, strcmp(name, "edgetpu-custom-op") != 0,
        "is compiled for an Edge TPU (its operator is edgetpu-custom-op). Use the .tflite "
        "that edgetpu_compiler was given, whose name lacks `_edgetpu`");
    list->has_nms |= strstr(name, "NON_MAX_SUPPRESSION") || strstr(name, "NonMaxSuppression");
    char entry[80];
    snprintf(entry, sizeof entry, " `%.60s`", name);
    size_t length = strlen(list->text);
    if (strstr(list->text, entry)) return;
    snprintf(list->text + length, sizeof list->text - length, "%s%s", length ? "," : "", entry);
}

static lite_call *read_calls(flat_table model, flat_table subgraph, lite_file *file) {
    besra_builder *b = model.b;
    flat_list codes = flat_list_in(model, LITE_MODEL_CODES, FLAT_REFERENCE);
    flat_list tables = flat_list_in(subgraph, SUBGRAPH_OPERATORS, FLAT_REFERENCE);
    BESRA_SUPPORT(b, tables.count <= LITE_MAX_OPERATORS, "has %lld operators, over the limit of %d",
                  (long long)tables.count, LITE_MAX_OPERATORS);
    file->operator_count = (int)tables.count;
    lite_call *calls = BESRA_BUILD_NEW(b, lite_call, tables.count);
    unknown_operators unknown = {""};
    for (int i = 0; i < file->operator_count; i++) {
        lite_call *call = &calls[i];
        call->table = flat_table_at(tables, i);
        const char *name = lite_operator_name(
            flat_table_at(codes, flat_int(call->table, OPERATOR_CODE, FLAT_INT, 0)));
        call->type = lite_operator_named(name);
        if (!call->type) {
            note_unknown(b, &unknown, name);
            continue;
        }
        call->outputs = read_tensor_list(file, call->table, OPERATOR_OUTPUTS, false);
        b->name = call->outputs.at[0]->name;
        call->inputs = read_tensor_list(file, call->table, OPERATOR_INPUTS, true);
        b->name = "";
    }
    BESRA_SUPPORT(b, !*unknown.text, "Besra does not compute%s. %s", unknown.text,
                  unknown.has_nms ? "Export it without NMS, and Besra runs its own"
                                  : "docs/tflite.md lists what it does");
    return calls;
}

static bool any_feeds_layer(lite_tensors list) {
    for (int i = 0; i < list.count; i++)
        if (list.at[i]->feeds_layer) return true;
    return false;
}

static void mark_what_feeds_layers(const lite_call *call) {
    bool feeds = lite_is_layer(call) || any_feeds_layer(call->outputs);
    const char *later_parts =
        "LOGISTIC|TANH|HARD_SWISH|LEAKY_RELU|PRELU|RELU|RELU6|ELU|GELU|MUL|BATCH_TO_SPACE_ND";
    bool continues_layer = besra_text_choice(call->type->name, later_parts) >= 0;
    for (int i = 0; i < call->inputs.count; i++) {
        if (!call->inputs.at[i]) continue;
        call->inputs.at[i]->feeds_layer |= feeds;
        call->inputs.at[i]->is_within_layer |= continues_layer;
    }
}

static void mark_origin(const lite_call *call) {
    call->outputs.at[0]->is_of_layer = lite_is_layer(call) && !call->inputs.at[0]->follows_softmax;
    const char *name = call->type->name;
    bool only_moves = besra_text_choice(name, "RESHAPE|TRANSPOSE|QUANTIZE|DEQUANTIZE") >= 0;
    call->outputs.at[0]->follows_softmax =
        only_moves ? call->inputs.at[0]->follows_softmax : strcmp(name, "SOFTMAX") == 0;
}

/* A top-k that feeds no layer starts the choice of rows, which the engine may take over. */
static void mark_what_is_chosen(lite_file *file, const lite_call *call) {
    lite_tensors inputs = call->inputs;
    bool is_chosen = call->type->role == LITE_CHOICE && !any_feeds_layer(call->outputs);
    for (int i = 0; i < inputs.count; i++) is_chosen |= inputs.at[i] && inputs.at[i]->is_chosen;
    if (!is_chosen) return;
    file->chosen_count++;
    for (int i = 0; i < call->outputs.count; i++) call->outputs.at[i]->is_chosen = true;
    for (int i = 0; i < inputs.count; i++)
        if (inputs.at[i]) inputs.at[i]->feeds_choice = !inputs.at[i]->is_chosen;
}

void lite_parse(besra_builder *b, besra_bytes bytes, lite_file *file) {
    flat_table model = flat_root(b, bytes);
    int64_t version = flat_int(model, MODEL_VERSION, FLAT_INT, 0);
    BESRA_EXPECT(b, version == SCHEMA_VERSION, "has version %lld of the schema; expected %d",
                 (long long)version, SCHEMA_VERSION);
    flat_table subgraph =
        flat_table_at(flat_list_in(model, LITE_MODEL_SUBGRAPHS, FLAT_REFERENCE), 0);
    read_tensors(model, subgraph, file);
    const lite_call *calls = read_calls(model, subgraph, file);
    for (int i = file->operator_count - 1; i >= 0; i--) mark_what_feeds_layers(&calls[i]);
    for (int i = 0; i < file->inputs.count; i++) lite_add_input(b, file, file->inputs.at[i]);
    for (int i = 0; i < file->operator_count; i++) {
        mark_origin(&calls[i]);
        mark_what_is_chosen(file, &calls[i]);
        lite_add_call(b, file, &calls[i]);
    }
    b->name = "";
    for (int i = 0; i < file->outputs.count; i++) {
        lite_tensor *output = file->outputs.at[i];
        lite_ref_of(b, file, output, LITE_AS_STORED);
        output->feeds_choice = !output->is_chosen; /* It passes through a tail. */
    }
    static const tf_operator *const own_operators[] = {lite_math_operators, lite_product_operators,
                                                       lite_index_operators, NULL};
    file->graph.more_operators = own_operators;
}
