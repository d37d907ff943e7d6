/* Small graphs for the tests of the passes and the planner, and two ways to run them. */
#ifndef BESRA_TESTS_GRAPH_CASE_H
#define BESRA_TESTS_GRAPH_CASE_H

#include "graph/build.h"
#include "plan/plan.h"

#define SHAPE(...)                                                                                 \
    ((besra_shape){.rank = BESRA_COUNT(((int64_t[]){__VA_ARGS__})), .dims = {__VA_ARGS__}})

/* `variant` tells the forms of one recipe apart. */
typedef void graph_recipe(besra_builder *b, int variant);
void graph_build(besra_graph *graph, graph_recipe *recipe, int variant);

/* For recipes. Constants depend only on their shape and on how many values came before them. */
besra_value *graph_input(besra_builder *b, besra_shape shape);
besra_value *graph_output(besra_builder *b, besra_value *value);
besra_value *graph_constant(besra_builder *b, besra_shape shape);
/* These keep a map's size at stride 1. The convolution has a bias. */
besra_value *graph_conv(besra_builder *b, besra_value *x, int64_t filters, int side, int stride);
besra_value *graph_max_pool(besra_builder *b, besra_value *x, int side);
#define GRAPH_CONCAT(b, axis, ...)                                                                 \
    besra_build_concat(b, (besra_value *[]){__VA_ARGS__},                                          \
                       BESRA_COUNT(((besra_value *[]){__VA_ARGS__})), axis)

/* The graph's ops as a profile describes them, with commas between them. It lives in the graph. */
const char *graph_describe(besra_graph *graph);

/* Both of these fill the inputs alike, use the ops' references, and return the arena. */
/* For a graph that is not lowered. Every value gets memory of its own. */
char *graph_run_dense(besra_graph *graph);
/* The arena starts as NaNs. `order` lists the steps, or is NULL for the plan's own. */
char *graph_run_plan(besra_graph *graph, const besra_plan *plan, const int *order);
/* The tolerance is relative to each output's largest element. */
void graph_check_outputs(const besra_graph *expected, char *expected_arena,
                         const besra_graph *found, char *found_arena, double tolerance);

#endif
