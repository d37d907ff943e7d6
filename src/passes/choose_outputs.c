/* Any named values as the graph's outputs. */
#include <stdio.h>
#include <stdlib.h>

#include "passes/passes.h"

typedef struct {
    besra_value **values; /* By name; of one name, the latest first. */
    size_t count;
} name_index;

static int by_name(const void *left, const void *right) {
    const besra_value *a = *(besra_value *const *)left, *b = *(besra_value *const *)right;
    int order = strcmp(a->name, b->name);
    return order ? order : b->id - a->id;
}

static besra_value *latest_named(name_index index, const char *name) {
    size_t low = 0, high = index.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (strcmp(index.values[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < index.count && strcmp(index.values[low]->name, name) == 0 ? index.values[low]
                                                                           : NULL;
}

static besra_value *find_value(name_index index, const char *name) {
    char numbered[64]; /* "120" is short for "layer120". */
    snprintf(numbered, sizeof numbered, "layer%s", name);
    besra_value *value = latest_named(index, name);
    return value ? value : latest_named(index, numbered);
}

besra_status besra_pass_choose_outputs(besra_graph *graph, const char *const *names, int count,
                                       besra_error *error) {
    besra_port *outputs = BESRA_NEW(&graph->region, besra_port, (size_t)count);
    name_index index = {.values =
                            BESRA_NEW(&graph->region, besra_value *, (size_t)graph->value_count)};
    if (!outputs || !index.values) return BESRA_OUT_OF_MEMORY(error);
    for (besra_value *value = graph->values; value; value = value->next)
        if (!value->constant) index.values[index.count++] = value;
    qsort(index.values, index.count, sizeof(besra_value *), by_name);
    for (int i = 0; i < count; i++) {
        besra_value *value = names[i] ? find_value(index, names[i]) : NULL;
        BESRA_REQUIRE(
            error, value,
            "has no tensor named `%s`; expected the name of one of its layers, such as %s",
            names[i] ? names[i] : "", graph->outputs[0].name);
        outputs[i] = (besra_port){.name = value->name, .type = value->type, .value = value};
    }
    graph->outputs = outputs;
    graph->output_count = count;
    return BESRA_OK;
}
