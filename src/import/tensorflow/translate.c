#include "import/tensorflow/translate.h"

#include <stdio.h>

static const tf_operator *find_operator(const tf_operator *const *lists, const char *name) {
    for (; lists && *lists; lists++)
        for (const tf_operator *op = *lists; op->name; op++)
            if (strcmp(op->name, name) == 0) return op;
    return NULL;
}

static const tf_operator *operator_for(const tf_translator *t, const tf_node *node) {
    static const tf_operator *const lists[] = {tf_shape_operators,  tf_math_operators,
                                               tf_window_operators, tf_quantised_operators,
                                               tf_opencv_operators, NULL};
    const tf_operator *op = find_operator(lists, node->op);
    return op ? op : find_operator(t->graph->more_operators, node->op);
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
        BESRA_SUPPORT(t->b, !slot_of(t, from)->is_open,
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
        bool is_new = !operator_for(t, t->order[i]);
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
        BESRA_SUPPORT(t->b, t->op->takes_dilated && is_alone,
                      "follows SpaceToBatchND, which Besra reads only as a dilated convolution");
        memcpy(slot_of(t, t->node)->dilation, dilation, 2 * sizeof *dilation);
    }
}

static void state_quantisation(tf_translator *t) {
    const tf_slot *slot = slot_of(t, t->node);
    if (t->node->stated.scale && slot->count == 1 && slot->values[0])
        besra_nhwc_state(slot->values[0], t->node->stated);
}

besra_value *tf_value(tf_translator *t, tf_ref ref) {
    const tf_node *reading = t->node;
    besra_attributes attrs = t->attrs;
    int next = t->order_count;
    for (order_ancestors(t, ref.node); next < t->order_count; next++) {
        if (is_on_dead_branch(t, t->order[next])) continue;
        if (!(t->op = operator_for(t, t->order[next]))) refuse_operators(t, next);
        tf_begin(t, t->order[next]);
        inherit_dilation(t);
        t->op->translate(t);
        state_quantisation(t);
        tf_end(t);
    }
    t->node = reading;
    t->attrs = attrs;
    BESRA_SUPPORT(t->b, !slot_of(t, ref.node)->dilation[0],
                  "`%.200s` lies inside a dilated convolution; take its BatchToSpaceND instead",
                  ref.node->name);
    return tf_computed(t, ref);
}

void tf_substitute(tf_translator *t, tf_ref ref, besra_value *value) {
    BESRA_SUPPORT(t->b, ref.port == 0, "`%.200s` has several outputs; expected one",
                  ref.node->name);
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
    if (ref.node->stated.scale) besra_nhwc_state(value, ref.node->stated);
}

void tf_blame(const tf_translator *t, besra_error *error) {
    if (t->node) besra_error_prefix(error, "node `%.200s` (%.60s)", t->node->name, t->node->op);
}
