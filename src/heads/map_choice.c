#include "heads/map_choice.h"

#include <stdlib.h>

#include "base/text.h"
#include "heads/columns.h"

/* Either side may have been rounded by a cell. */
static bool spans_input(const besra_hints *hints, int64_t height, int64_t width) {
    return llabs(height * hints->width - width * hints->height) <
           BESRA_MAX(hints->width, hints->height);
}

/* Axes of length 1 tell nothing. A list of classes is a map of one cell. */
static besra_output_map shape_of(const besra_graph *graph, const besra_hints *hints, int output) {
    const besra_shape *shape = &hints->outputs[output].value->shape;
    int64_t batch = besra_batch_of(graph);
    int64_t sides[BESRA_MAX_RANK] = {1};
    int count = 0;
    besra_output_map none = {.output = output};
    if (batch > 1 && (shape->rank == 0 || shape->dims[0] != batch)) return none;
    for (int axis = batch > 1; axis < shape->rank; axis++)
        if (shape->dims[axis] != 1) sides[count++] = shape->dims[axis];
    if (count <= 1)
        return (besra_output_map){.output = output, .height = 1, .width = 1, .channels = sides[0]};
    besra_output_map last = {
        .output = output, .height = sides[0], .width = sides[1], .channels = 1};
    bool may_be_last = spans_input(hints, last.height, last.width);
    /* Tracing Depth Anything may fix the size to which it resizes its result. */
    if (count == 2) return may_be_last || hints->named_task == BESRA_TASK_DEPTH ? last : none;
    last.channels = sides[2];
    besra_output_map first = {.output = output,
                              .height = sides[1],
                              .width = sides[2],
                              .channels = sides[0],
                              .channels_first = true};
    bool may_be_first = spans_input(hints, first.height, first.width);
    if (count > 3 || !(may_be_first || may_be_last)) return none;
    if (may_be_first && may_be_last) return graph->inputs[0].channels_last ? last : first;
    return may_be_first ? first : last;
}

bool besra_is_auxiliary(const besra_hints *hints, int output) {
    return strstr(hints->outputs[output].name, "aux") != NULL;
}

static bool is_named_for(const besra_hints *hints, int output, besra_task task) {
    const char *names = task == BESRA_TASK_DEPTH   ? "depth|predicted_depth|disparity|disp"
                        : task == BESRA_TASK_MATTE ? "matte|alpha|pha|mask"
                                                   : "semantic|mask|labels";
    return besra_text_choice(hints->outputs[output].name, names) >= 0;
}

/* Before any enlarging. */
static int64_t own_cells(const besra_output_map *map) {
    const besra_shape *shape = &map->ending.layer->shape;
    if (shape->rank != 4) return besra_map_cells(map);
    return shape->dims[BESRA_AXIS_H] * shape->dims[BESRA_AXIS_W];
}

static int compare(int64_t a, int64_t b) { return (a > b) - (a < b); }

/* Outputs that served training come beside the real one. Positive if `a` is more likely that. */
static int compare_maps(const besra_hints *hints, besra_task task, const besra_output_map *a,
                        const besra_output_map *b) {
    int order = compare(besra_is_auxiliary(hints, b->output), besra_is_auxiliary(hints, a->output));
    if (order || a->channels > 1) return order;
    if (task == BESRA_TASK_SEMANTIC)
        order = compare(a->ending.kind == BESRA_ENDS_IN_IDS, b->ending.kind == BESRA_ENDS_IN_IDS);
    if (!order)
        order = compare(is_named_for(hints, a->output, task), is_named_for(hints, b->output, task));
    if (!order) order = compare(besra_map_cells(a), besra_map_cells(b));
    return order ? order : compare(own_cells(a), own_cells(b));
}

/* Maps of many channels and several sizes are a detector's levels. */
static bool go_together(const besra_output_map *a, const besra_output_map *b) {
    int64_t a_cells = besra_map_cells(a);
    int64_t b_cells = besra_map_cells(b);
    return a->channels == b->channels && a_cells > 1 && b_cells > 1 &&
           (a->channels == 1 || a_cells == b_cells);
}

/* A network that was trained on coarser maps too fuses them into its last, as U2-Net and MODNet do.
 * Otherwise a semantic network's first is taken, and equal depths or mattes cannot be told apart.
 */
static besra_output_map break_tie(const besra_hints *hints, besra_task task,
                                  const besra_output_map *maps, besra_output_map best) {
    bool has_coarser = false;
    for (int i = 0; i < hints->output_count; i++)
        has_coarser |= own_cells(&maps[i]) < own_cells(&best);
    for (int i = best.output + 1; i < hints->output_count; i++) {
        if (compare_maps(hints, task, &maps[i], &best) != 0) continue;
        if (has_coarser && maps[i].ending.layer->id > best.ending.layer->id) best = maps[i];
        if (!has_coarser && task != BESRA_TASK_SEMANTIC) best.rival = hints->outputs[i].name;
    }
    return best;
}

besra_output_map besra_choose_map(besra_builder *b, const besra_hints *hints, besra_task task) {
    besra_output_map best = {0};
    if (hints->tail || hints->nms_count || hints->yolo_count) return best;
    besra_formula *formula = besra_formula_create(b);
    besra_output_map *maps = BESRA_BUILD_NEW(b, besra_output_map, hints->output_count);
    for (int i = 0; i < hints->output_count; i++) {
        besra_output_map *map = &maps[i];
        *map = shape_of(b->graph, hints, i);
        if (!map->channels || !besra_map_cells(map) || (i > 0 && !go_together(map, &best)))
            return (besra_output_map){0};
        map->ending = besra_trace_ending(formula, hints->outputs[i].value);
        if (i == 0 || compare_maps(hints, task, map, &best) > 0) best = *map;
    }
    return best.channels == 1 ? break_tie(hints, task, maps, best) : best;
}
