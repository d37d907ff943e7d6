/* Constants that the graphs of one model at many input sizes have in common. A graph is built anew
 * for each size, but weights that are derived from the model's are computed only once, and a key
 * tells a backend which of them it has packed before. */
#ifndef BESRA_GRAPH_CONSTANTS_H
#define BESRA_GRAPH_CONSTANTS_H

#include "base/file.h"
#include "base/hash.h"
#include "graph/graph.h"

/* Zeroed, but for the model's memory. It outlives its graphs. */
struct besra_constant_store {
    besra_bytes model_file;
    const besra_region *model_region;
    besra_region region;
    struct besra_derived_constant *derived;
    bool is_frozen; /* It takes no more, so that it does not grow with the number of sizes. */
};

void besra_constant_store_release(besra_constant_store *store);

/* Continues a key with the constants among these values, any of which may be NULL. Equal keys mean
 * equal types, shapes and elements. Without a store it does nothing. */
uint64_t besra_constants_key(const besra_graph *graph, uint64_t key, besra_value *const *values,
                             int count);
/* Likewise with a convolution's weights, bias and scale. */
uint64_t besra_conv_constants_key(const besra_graph *graph, uint64_t key, const besra_node *conv);

/* Memory for a constant that depends on nothing but what its key covers; NULL if there is none.
 * Unless *is_filled, it is zeroed and the caller fills it. */
void *besra_derived_constant(besra_graph *graph, uint64_t key, size_t size, bool *is_filled);

#endif
