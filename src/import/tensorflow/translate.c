#include "import/tensorflow/translate.h"

#include <stdio.h>

static const tf_operator *operator_for(const tf_node *node) {
    static const tf_operator *const lists[] = {tf_shape_operators, tf_math_operators,
                                               tf_window_operators, tf_quantised_operators,
                                               tf_opencv_operators};
    for (size_t i = 0; i < BESRA_COUNT(lists); i++)
        for (const tf_operator *op = lists[i]; op->name; op++)
            if (strcmp(op->name, node->op) == 0) return op;
    return NULL;
}

tf_translator tf_translator_for(besra_builder *b, const tf_graph *graph) {
    return (tf_translator){b, graph, BESRA_BUILD_NEW(b, tf_slot, graph->node_count),
                           BESRA_BUILD_NEW(b, tf_node *, graph->node_count),
                           BESRA_BUILD_NEW(b, tf_node *, graph->node_count)};
}

static tf_slot *slot_of(const tf_translator *t, const tf_node *node) {
    return &t->slots[node->number];
}

/* Appends the nodes that are not done to the order, each after its inputs. A deep network would
 * overflow the call stack. */
static void order_ancestors(tf_translator *t, tf_node *root) {
    int depth = 0;
    if (!slot_of(t, root)->is_done) t->stack[depth++] = root;
    while (depth) {
        tf_node *node = t->stack[depth - 1];
        tf_slot *slot = slot_of(t, node);
        slot->is_open = slot->next_input < node->input_count;
        if (!slot->is_open) {
            slot->is_done = true;
            t->order[t->order_count++] = t->stack[--depth];
            continue;
        }
        tf_node *from = node->inputs[slot->next_input++].node;
        TF_SUPPORT(t->b, !slot_of(t, from)->is_open,
                   "`%.200s` depends on a loop, through `%.200s`; Besra runs none", root->name,
                   from->name);
        if (!slot_of(t, from)->is_done) t->stack[depth++] = from;
    }
}

static _Noreturn void refuse_operators(tf_translator *t, int first) {
    enum { MOST_LISTED = 32, MOST_NAMED = 5 };
    const tf_node *listed[MOST_LISTED];
    int count = 0;
    for (int i = first; i < t->order_count && count < MOST_LISTED; i++) {
        bool is_new = !operator_for(t->order[i]);
        for (int k = 0; k < count; k++) is_new &= strcmp(listed[k]->op, t->order[i]->op) != 0;
        if (is_new) listed[count++] = t->order[i];
    }
    char list[760] = "";
    size_t length = 0;
    for (int i = 0; i < count && length < sizeof list; i++) {
        const char *name = listed[i]->name + BESRA_MAX((int64_t)strlen(listed[i]->name) - 70, 0);
        length += (size_t)snprintf(list + length, sizeof list - length,
                                   i < MOST_NAMED ? "%s%.40s (`%s`)" : "%s%.40s", i ? ", " : "",
                                   listed[i]->op, name);
    }
    t->node = NULL;
    BESRA_BUILD_FAIL(t->b, BESRA_ERR_UNSUPPORTED,
                     "Besra does not compute %s. docs/tensorflow.md lists what it does", list);
}

static bool is_on_dead_branch(const tf_translator *t, const tf_node *node) {
    int dead = 0;
    for (int i = 0; i < node->input_count; i++) {
        const tf_slot *from = slot_of(t, node->inputs[i].node);
        int port = node->inputs[i].port;
        dead += !from->values || (port < from->count && !from->values[port]);
    }
    return dead && (dead == node->input_count || !tf_is(node, "Merge"));
}

static void inherit_dilation(tf_translator *t) {
    for (int i = 0; i < t->node->input_count; i++) {
        const int32_t *dilation = slot_of(t, t->node->inputs[i].node)->dilation;
        if (!dilation[0]) continue;
        bool is_alone = true;
        for (int other = 0; other < t->node->input_count; other++)
            is_alone &= other == i || tf_input(t, other)->constant;
        TF_SUPPORT(t->b, t->op->takes_dilated && is_alone,
                   "follows SpaceToBatchND, which Besra reads only as a dilated convolution");
        memcpy(slot_of(t, t->node)->dilation, dilation, 2 * sizeof *dilation);
    }
}

static besra_value *value_of(const tf_translator *t, tf_ref ref) {
    const tf_slot *slot = slot_of(t, ref.node);
    TF_SUPPORT(t->b, ref.port < slot->count && slot->values[ref.port],
               "needs output %d of `%.200s`, which is not computed", ref.port, ref.node->name);
    return slot->values[ref.port];
}

besra_value *tf_value(tf_translator *t, tf_ref ref) {
    const tf_node *reading = t->node;
    uint64_t attributes_read = t->attributes_read;
    int next = t->order_count;
    for (order_ancestors(t, ref.node); next < t->order_count; next++) {
        if (is_on_dead_branch(t, t->order[next])) continue;
        if (!(t->op = operator_for(t->order[next]))) refuse_operators(t, next);
        tf_begin(t, t->order[next]);
        inherit_dilation(t);
        t->op->translate(t);
        tf_end(t);
    }
    t->node = reading, t->attributes_read = attributes_read;
    TF_SUPPORT(t->b, !slot_of(t, ref.node)->dilation[0],
               "`%.200s` lies inside a dilated convolution; take its BatchToSpaceND instead",
               ref.node->name);
    return value_of(t, ref);
}

void tf_substitute(tf_translator *t, tf_ref ref, besra_value *value) {
    TF_SUPPORT(t->b, ref.port == 0, "`%.200s` has several outputs; expected one", ref.node->name);
    tf_slot *own = slot_of(t, ref.node);
    own->is_done = false;
    int kept = 0;
    for (int i = 0; i < t->order_count; i++) {
        tf_node *node = t->order[i];
        bool stays = node != ref.node;
        for (int input = 0; input < node->input_count; input++)
            stays &= slot_of(t, node->inputs[input].node)->is_done;
        if (stays)
            t->order[kept++] = node;
        else
            *slot_of(t, node) = (tf_slot){0};
    }
    t->order_count = kept;
    *own = (tf_slot){BESRA_BUILD_NEW(t->b, besra_value *, 1), 1, .is_done = true};
    own->values[0] = value;
}

void tf_blame(const tf_translator *t, besra_error *error) {
    if (t->node) besra_error_prefix(error, "node `%.200s` (%.60s)", t->node->name, t->node->op);
}

void tf_begin(tf_translator *t, const tf_node *node) {
    t->node = node;
    t->attributes_read = 0;
    t->b->name = node->name;
}

void tf_end(tf_translator *t) {
    /* These only repeat what the inputs tell, or say how TensorFlow should run the node. */
    static const char harmless[] = "N|U|Index|SrcT|dtype|out_type|index_type|use_cudnn_on_gpu|"
                                   "message|frame_name|is_constant|parallel_iterations";
    for (int i = 0; i < t->node->attribute_count; i++) {
        const char *name = t->node->attributes[i].name;
        TF_SUPPORT(t->b, (t->attributes_read >> i & 1) || besra_text_choice(name, harmless) >= 0,
                   "has the attribute `%.60s`, which Besra does not compute", name);
    }
    t->node = NULL;
}

besra_value *tf_input(tf_translator *t, int input) {
    TF_REQUIRE(t->b, input >= 0 && input < t->node->input_count,
               "lacks its input %d, counted from 0", input);
    return value_of(t, t->node->inputs[input]);
}

besra_value *tf_real_input(tf_translator *t, int input) {
    besra_value *value = tf_input(t, input);
    TF_SUPPORT(t->b, value->type == BESRA_F32, "its input %d holds %s; expected real numbers",
               input, besra_type_name(value->type));
    return value;
}

besra_value *tf_constant_input(tf_translator *t, int input) {
    besra_value *value = tf_input(t, input);
    TF_SUPPORT(t->b, value->constant, "its input %d depends on the picture; expected a constant",
               input);
    return value;
}

besra_value **tf_outputs(tf_translator *t, int64_t count) {
    tf_slot *slot = slot_of(t, t->node);
    slot->values = BESRA_BUILD_NEW(t->b, besra_value *, count);
    slot->count = (int)count;
    return slot->values;
}

void tf_give(tf_translator *t, besra_value *value) { *tf_outputs(t, 1) = value; }

const tf_attribute *tf_attribute_of(tf_translator *t, const char *name) {
    const tf_attribute *attribute = tf_attribute_in(t->node, name);
    if (attribute) t->attributes_read |= (uint64_t)1 << (attribute - t->node->attributes);
    return attribute;
}

double tf_real(tf_translator *t, const char *name, double fallback) {
    const tf_attribute *attribute = tf_attribute_of(t, name);
    TF_REQUIRE(t->b, !attribute || (attribute->count == 1 && !isnan(attribute->numbers[0])),
               "`%s` is not one number", name);
    return attribute ? attribute->numbers[0] : fallback;
}

int32_t tf_whole(tf_translator *t, const char *name, int32_t fallback) {
    double value = tf_real(t, name, fallback);
    TF_REQUIRE(t->b, fabs(value) <= INT32_MAX && value == floor(value),
               "`%s` is %g; expected a whole number of 32 bits", name, value);
    return (int32_t)value;
}

int tf_choice(tf_translator *t, const char *name, const char *choices) {
    const tf_attribute *attribute = tf_attribute_of(t, name);
    int index = attribute ? besra_text_choice(attribute->text, choices) : 0;
    TF_SUPPORT(t->b, index >= 0, "`%s` is `%.60s`; expected %s", name, attribute->text, choices);
    return index;
}

tf_list tf_list_input(tf_translator *t, int input, int64_t count) {
    besra_value *value = besra_build_cast(t->b, tf_constant_input(t, input), BESRA_I64);
    tf_list list = {value->constant, besra_shape_count(&value->shape)};
    TF_REQUIRE(t->b, count < 0 || list.count == count,
               "its input %d has %lld numbers; expected %lld", input, (long long)list.count,
               (long long)count);
    besra_build_spend(t->b, list.count);
    for (int64_t i = 0; i < list.count; i++)
        TF_SUPPORT(t->b, list.at[i] >= INT32_MIN && list.at[i] <= INT32_MAX,
                   "its input %d holds %lld, over the limit of 32 bits", input,
                   (long long)list.at[i]);
    return list;
}

float tf_number_in(besra_builder *b, const besra_value *value) {
    TF_SUPPORT(b, value->constant && besra_shape_count(&value->shape) == 1,
               "`%.200s` is no single constant", value->name);
    return besra_get_real(value->constant, value->type, 0);
}

int tf_axis(tf_translator *t, int64_t axis, int rank) {
    TF_REQUIRE(t->b, axis >= -rank && axis < rank, "has the axis %lld; expected one of %d",
               (long long)axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

besra_value *tf_map_under(const besra_value *x) {
    static const int32_t channels_last[] = {0, 2, 3, 1};
    bool is_map = x->shape.rank == 4 && besra_made_by(x, &besra_op_transpose) &&
                  memcmp(x->producer->attrs, channels_last, sizeof channels_last) == 0;
    return is_map ? x->producer->inputs[0] : NULL;
}

besra_value *tf_to_map(tf_translator *t, besra_value *x) {
    TF_REQUIRE(t->b, x->shape.rank == 4 && besra_shape_count(&x->shape) > 0,
               "its input is %s; expected NxHxWxC", besra_shape_format(&x->shape).text);
    return besra_build_move_axis(t->b, x, 3, BESRA_AXIS_C);
}

besra_value *tf_from_map(tf_translator *t, besra_value *map) {
    return besra_build_move_axis(t->b, map, BESRA_AXIS_C, 3);
}
