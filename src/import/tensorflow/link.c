/* The edges of a GraphDef, which it stores as names. */
#include <stdlib.h>

#include "import/tensorflow/file.h"

static int by_name(const void *left, const void *right) {
    const tf_node *a = *(tf_node *const *)left, *b = *(tf_node *const *)right;
    int order = strcmp(a->name, b->name);
    return order ? order : a->number - b->number;
}

/* Of two nodes with one name, this gives the text graph's, which sorts first. */
tf_ref tf_find(const tf_graph *graph, const char *name) {
    size_t length = strcspn(name, ":");
    const char *digits = name + length + (name[length] == ':');
    size_t digit_count = strspn(digits, "0123456789");
    int low = 0, high = graph->node_count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (strncmp(graph->by_name[middle]->name, name, length) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    tf_node *node = low < graph->node_count ? graph->by_name[low] : NULL;
    if (!node || strncmp(node->name, name, length) != 0 || node->name[length] ||
        digits[digit_count] || digit_count > 6)
        return (tf_ref){0};
    return (tf_ref){node, (int)strtol(digits, NULL, 10)};
}

static void index_names(besra_builder *b, tf_graph *graph) {
    graph->by_name = BESRA_BUILD_NEW(b, tf_node *, graph->node_count);
    for (int i = 0; i < graph->node_count; i++) (graph->by_name[i] = graph->nodes[i])->number = i;
    qsort((void *)graph->by_name, (size_t)graph->node_count, sizeof(tf_node *), by_name);
    for (int i = 1; i < graph->node_count; i++) {
        const tf_node *first = graph->by_name[i - 1], *second = graph->by_name[i];
        BESRA_EXPECT(b,
                     strcmp(first->name, second->name) != 0 ||
                         (first->number < graph->own_count && second->number >= graph->own_count),
                     "has two nodes named `%.200s`", first->name);
    }
}

void tf_link(besra_builder *b, tf_graph *graph, const tf_graph *weights) {
    int own_count = graph->own_count = graph->node_count;
    graph->node_count += weights ? weights->node_count : 0;
    /* Copies, since a file may be tried with several others. */
    tf_node **all = BESRA_BUILD_NEW(b, tf_node *, graph->node_count),
            *copies = BESRA_BUILD_NEW(b, tf_node, graph->node_count);
    for (int i = 0; i < graph->node_count; i++)
        *(all[i] = &copies[i]) = i < own_count ? *graph->nodes[i] : *weights->nodes[i - own_count];
    graph->nodes = all;
    if (weights) graph->parameter_count += weights->parameter_count;
    index_names(b, graph);
    tf_node **waiting = BESRA_BUILD_NEW(b, tf_node *, graph->node_count);
    int count = 0;
    for (; count < own_count; count++) (waiting[count] = all[count])->is_live = true;
    for (int next = 0; next < count; next++) {
        tf_node *node = waiting[next];
        node->inputs = BESRA_BUILD_NEW(b, tf_ref, node->name_count + 1);
        for (int i = 0; i < node->name_count; i++) {
            tf_node *from = (node->inputs[i] = tf_find(graph, node->input_names[i])).node;
            if (from) from->is_read = true;
            if (i >= node->input_count) continue;
            BESRA_EXPECT(b, from, "its node `%.200s` needs `%.200s`, which %s", node->name,
                         node->input_names[i],
                         weights ? "is not in the frozen graph either" : "it does not hold");
            if (!from->is_live) (waiting[count++] = from)->is_live = true;
        }
    }
    for (int i = graph->node_count - 1; i >= 0; i--)
        if (all[i]->is_live) all[i]->next = graph->first, graph->first = all[i];
}

tf_node *tf_first(const tf_graph *graph, const char *ops) {
    for (tf_node *node = graph->first; node; node = node->next)
        if (tf_is(node, ops)) return node;
    return NULL;
}

const besra_attribute *tf_attribute_in(const tf_node *node, const char *name) {
    for (int i = 0; i < node->attribute_count; i++)
        if (strcmp(node->attributes[i].name, name) == 0) return &node->attributes[i];
    return NULL;
}

/* Every walk along edges takes its steps here, so the limit on work also ends one that circles. */
tf_ref tf_input_of(besra_builder *b, const tf_node *node, int input) {
    enum { WORK_OF_A_STEP = 1024 };
    BESRA_EXPECT(b, input >= 0 && input < node->input_count,
                 "`%.200s` lacks its input %d, counted from 0", node->name, input);
    BESRA_EXPECT(b, b->work_left >= WORK_OF_A_STEP, "`%.200s` seems to depend on itself",
                 node->name);
    b->work_left -= WORK_OF_A_STEP;
    return node->inputs[input];
}

tf_ref tf_origin(besra_builder *b, tf_ref ref) {
    while (tf_is(ref.node, "Identity|Enter|StopGradient|Snapshot"))
        ref = tf_input_of(b, ref.node, 0);
    return ref;
}
