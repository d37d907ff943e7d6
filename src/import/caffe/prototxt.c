/* Reads the NetParameter of caffe.proto from text, in the old syntax (`layers`) and the new. */
#include <ctype.h>

#include "base/text.h"
#include "import/caffe/file.h"
#include "import/text_proto.h"

enum { MAX_LIST = 1024 }; /* The numbers of one parameter. */

#define LAYERS "layer|layers"
#define NET_FIELDS_WITHOUT_EFFECT "name|force_backward|debug_info|mem_param"
#define LAYER_FIELDS_FOR_TRAINING                                                                  \
    "param|blobs_lr|weight_decay|blob_share_mode|loss_weight|propagate_down|loss_param"
#define PARAMETERS_WITHOUT_EFFECT                                                                  \
    "weight_filler|bias_filler|scale_filler|filler|save_output_param|visualize|visualize_"         \
    "threshold|save_file"

typedef struct {
    const char *name, *text;
    besra_bytes fields;
    bool is_message;
} entry;

static bool next_entry(besra_builder *b, besra_bytes *message, entry *out) {
    besra_wire_field field;
    if (!besra_wire_next_of(b, message, BESRA_ENTRY, &field)) return false;
    besra_wire_field inner = besra_wire_find(b, field.bytes, BESRA_ENTRY_MESSAGE);
    *out = (entry){.name = besra_wire_text(b, field.bytes, BESRA_ENTRY_NAME),
                   .text = besra_wire_text(b, field.bytes, BESRA_ENTRY_TEXT),
                   .fields = inner.bytes,
                   .is_message = inner.number != 0};
    return true;
}

static bool is_named(entry field, const char *names) {
    return besra_text_choice(field.name, names) >= 0;
}

static int count_entries(besra_builder *b, besra_bytes message, const char *names) {
    int count = 0;
    for (entry field; next_entry(b, &message, &field);) count += is_named(field, names);
    return count;
}

static const char *text_named(besra_builder *b, besra_bytes message, const char *name) {
    for (entry field; next_entry(b, &message, &field);)
        if (is_named(field, name)) return field.text;
    return "";
}

static bool has_word(besra_bytes file, const char *word) {
    return memmem(file.data, file.size, word, strlen(word));
}

/* UTF-16 is taken too, so that the reader can say how to save it. */
bool caffe_is_prototxt(besra_bytes file) {
    if (!besra_text_starts_with(file, LAYERS "|name|input|input_dim|input_shape|force_backward"))
        return false;
    bool is_utf16 = memcmp(file.data, "\xff\xfe", 2) == 0 || memcmp(file.data, "\xfe\xff", 2) == 0;
    return is_utf16 || (has_word(file, "layer") && has_word(file, "top"));
}

bool caffe_has_type(const caffe_layer *layer, const char *type) {
    for (const char *own = layer->type;; own++) {
        if (*own == '_') continue;
        if (tolower((uint8_t)*own) != tolower((uint8_t)*type++)) return false;
        if (!*own) return true;
    }
}

/* ---- Parameters */

/* False for an enum's name, and other text. */
static bool read_number(const char *text, double *number) {
    int truth = besra_text_choice(text, "false|true|False|True");
    *number = truth % 2;
    if (truth >= 0) return true;
    const char *end = besra_text_number(text, number);
    return end && !end[*end == 'f'];
}

static void append_value(besra_builder *b, besra_attribute *list, const char *text) {
    double number;
    list->text = text;
    if (!read_number(text, &number)) {
        BESRA_EXPECT(b, !list->count, "`%s` has `%.60s`; expected a number", list->name, text);
        return;
    }
    BESRA_SUPPORT(b, list->count < MAX_LIST, "`%s` has more numbers than the limit of %d",
                  list->name, MAX_LIST);
    besra_attribute before = *list;
    bool is_full = (before.count & (before.count - 1)) == 0; /* The capacity doubles. */
    if (is_full) besra_attribute_resize(b, list, BESRA_MAX(2 * before.count, 1));
    for (int64_t i = 0; is_full && i < before.count; i++) {
        list->ints[i] = before.ints[i];
        list->reals[i] = before.reals[i];
    }
    list->count = before.count + 1;
    besra_attribute_set_real(list, before.count, (float)number);
}

/* The attribute of that name, which is added if it is new. `list` holds BESRA_MAX_ATTRIBUTES. */
static besra_attribute *attribute_named(besra_builder *b, besra_attribute *list, int *count,
                                        const char *name) {
    for (int i = 0; i < *count; i++)
        if (strcmp(list[i].name, name) == 0) return &list[i];
    BESRA_SUPPORT(b, *count < BESRA_MAX_ATTRIBUTES, "has more parameters than the limit of %d",
                  BESRA_MAX_ATTRIBUTES);
    list[*count] = (besra_attribute){.name = name};
    return &list[(*count)++];
}

static void add_parameter(besra_builder *b, entry field, besra_attribute *list, int *count) {
    if (is_named(field, PARAMETERS_WITHOUT_EFFECT)) return;
    if (!field.is_message) append_value(b, attribute_named(b, list, count, field.name), field.text);
    for (entry inner; next_entry(b, &field.fields, &inner);) add_parameter(b, inner, list, count);
}

/* ---- Layers */

static void add_top(besra_builder *b, caffe_net *net, const char *name) {
    BESRA_SUPPORT(b, net->top_count < CAFFE_MAX_TOPS, "has more tops than the limit of %d",
                  CAFFE_MAX_TOPS);
    net->tops[net->top_count].name = name;
    caffe_index_set(net->latest_tops, name, net->top_count++);
}

static void add_input(besra_builder *b, caffe_net *net, const char *name) {
    BESRA_SUPPORT(b, net->top_count == 0,
                  "has a second input, `%.200s`; expected only the picture. Besra does not run "
                  "two-stage detectors such as Faster R-CNN",
                  name);
    add_top(b, net, name);
}

static void add_input_dims(besra_builder *b, caffe_net *net, entry field) {
    for (entry inner; next_entry(b, &field.fields, &inner);) add_input_dims(b, net, inner);
    if (field.is_message) return;
    double length;
    BESRA_EXPECT(b,
                 is_named(field, "dim|input_dim") && read_number(field.text, &length) &&
                     length >= 1 && length <= INT32_MAX && length == floor(length),
                 "its input has `%s: %.60s`; expected a `dim` from 1", field.name, field.text);
    besra_shape *shape = &net->input_shape;
    BESRA_SUPPORT(b, shape->rank < 4, "its input has more than 4 axes; expected NxCxHxW");
    shape->dims[shape->rank++] = (int64_t)length;
}

/* Whether an `include` or an `exclude` rule holds for inference. */
static bool holds_for_test(besra_builder *b, besra_bytes rule) {
    BESRA_SUPPORT(b, !count_entries(b, rule, "stage|not_stage|min_level|max_level"),
                  "depends on a stage or a level; expected a deploy prototxt");
    return besra_text_choice(text_named(b, rule, "phase"), "TRAIN|0") < 0;
}

static bool runs_in_test(besra_builder *b, besra_bytes fields) {
    bool is_included = !count_entries(b, fields, "include");
    for (entry field; next_entry(b, &fields, &field);) {
        if (is_named(field, "exclude") && holds_for_test(b, field.fields)) return false;
        if (is_named(field, "include")) is_included |= holds_for_test(b, field.fields);
    }
    return is_included;
}

static void read_input_layer(besra_builder *b, caffe_net *net, besra_bytes fields) {
    for (entry field; next_entry(b, &fields, &field);) {
        if (is_named(field, "top")) add_input(b, net, field.text);
        if (is_named(field, "input_param")) add_input_dims(b, net, field);
    }
}

static void read_edges(besra_builder *b, caffe_net *net, besra_bytes fields, caffe_layer *layer) {
    layer->bottoms = BESRA_BUILD_NEW(b, int, count_entries(b, fields, "bottom"));
    besra_bytes rest = fields;
    for (entry field; next_entry(b, &rest, &field);) {
        if (!is_named(field, "bottom")) continue;
        int top = caffe_index_get(net->latest_tops, field.text);
        BESRA_EXPECT(b, top >= 0, "has the bottom `%.200s`, which no layer before it gives",
                     field.text);
        net->tops[top].is_read = true;
        layer->bottoms[layer->bottom_count++] = top;
    }
    BESRA_SUPPORT(
        b, layer->bottom_count,
        "is a `%.60s` layer without a bottom. If this is a prototxt for training, use the "
        "deploy one, which has an Input layer",
        layer->type);
    layer->first_top = net->top_count;
    for (entry field; next_entry(b, &fields, &field);)
        if (is_named(field, "top")) add_top(b, net, field.text);
    layer->top_count = net->top_count - layer->first_top;
}

static void read_parameters(besra_builder *b, besra_bytes fields, caffe_layer *layer) {
    besra_attribute list[BESRA_MAX_ATTRIBUTES];
    int count = 0;
    for (entry field; next_entry(b, &fields, &field);) {
        BESRA_SUPPORT(b, !is_named(field, "blobs"),
                      "has its weights in the prototxt; expected them in a caffemodel");
        if (!is_named(field, "name|type|top|bottom|include|exclude|" LAYER_FIELDS_FOR_TRAINING))
            add_parameter(b, field, list, &count);
    }
    layer->attributes = BESRA_BUILD_NEW(b, besra_attribute, count);
    layer->attribute_count = count;
    for (int i = 0; i < count; i++) layer->attributes[i] = list[i];
}

static void read_layer(besra_builder *b, caffe_net *net, besra_bytes fields) {
    caffe_layer layer = {.name = text_named(b, fields, "name"),
                         .type = text_named(b, fields, "type")};
    b->name = layer.name;
    BESRA_SUPPORT(b, *layer.type,
                  "has a layer without a `type`. If it has the syntax of 2013, rewrite it with "
                  "Caffe's upgrade_net_proto_text");
    if (!runs_in_test(b, fields)) return;
    if (caffe_has_type(&layer, "Input")) {
        read_input_layer(b, net, fields);
        return;
    }
    read_edges(b, net, fields, &layer);
    read_parameters(b, fields, &layer);
    net->layers[net->layer_count++] = layer;
}

static void check_state(besra_builder *b, besra_bytes state) {
    for (entry field; next_entry(b, &state, &field);)
        BESRA_SUPPORT(b, is_named(field, "phase") && strcmp(field.text, "TEST") == 0,
                      "its `state` has `%s: %s`; expected only the phase TEST", field.name,
                      field.text);
}

void caffe_read_prototxt(besra_builder *b, const char *text, caffe_net *net) {
    besra_bytes fields = besra_text_to_wire(b, text, besra_any_fields);
    int layer_count = count_entries(b, fields, LAYERS);
    BESRA_SUPPORT(b, layer_count <= CAFFE_MAX_LAYERS, "has %d layers, over the limit of %d",
                  layer_count, CAFFE_MAX_LAYERS);
    net->layers = BESRA_BUILD_NEW(b, caffe_layer, layer_count);
    net->tops = BESRA_BUILD_NEW(b, caffe_top, CAFFE_MAX_TOPS);
    net->latest_tops = caffe_new_index(b);
    besra_bytes rest = fields;
    for (entry field; next_entry(b, &rest, &field);) {
        if (is_named(field, "input"))
            add_input(b, net, field.text);
        else if (is_named(field, "input_dim|input_shape"))
            add_input_dims(b, net, field);
        else if (is_named(field, "state"))
            check_state(b, field.fields);
        else
            BESRA_SUPPORT(b, is_named(field, LAYERS "|" NET_FIELDS_WITHOUT_EFFECT),
                          "has the field `%s`; expected an input and layers", field.name);
    }
    for (entry field; next_entry(b, &fields, &field);)
        if (is_named(field, LAYERS)) read_layer(b, net, field.fields);
    b->name = "";
    BESRA_EXPECT(b, net->layer_count, "has no layer that computes anything");
    BESRA_SUPPORT(b, net->input_shape.rank == 4, "its input has %d axes; expected NxCxHxW",
                  net->input_shape.rank);
}
