#include "heads/maps.h"

#include <stdlib.h>

#include "base/text.h"
#include "heads/describe.h"
#include "heads/enlargement.h"
#include "heads/map_ending.h"
#include "heads/planes.h"
#include "model/task.h"

enum { CHANNELS = 3 };                /* The axis, in a plane. */
enum { MOST_SEMANTIC_CLASSES = 256 }; /* A class map is of bytes. */
enum { IMAGENET_CLASSES = 1000 };     /* TensorFlow's models add a background. */

typedef struct {
    int output;
    int64_t height, width, channels; /* No channels, no map. */
    bool channels_first;
    besra_map_ending ending;
} dense_map;

/* Either side may have been rounded by a cell. */
static bool spans_input(const besra_hints *hints, int64_t height, int64_t width) {
    return llabs(height * hints->width - width * hints->height) <
           BESRA_MAX(hints->width, hints->height);
}

/* Axes of length 1 tell nothing. A list of classes is a map of one cell. */
static dense_map shape_of(const besra_graph *graph, const besra_hints *hints, int output) {
    const besra_shape *shape = &hints->outputs[output].value->shape;
    int64_t batch = besra_batch_of(graph);
    int64_t sides[BESRA_MAX_RANK] = {1};
    int count = 0;
    dense_map none = {.output = output};
    if (batch > 1 && (shape->rank == 0 || shape->dims[0] != batch)) return none;
    for (int axis = batch > 1; axis < shape->rank; axis++)
        if (shape->dims[axis] != 1) sides[count++] = shape->dims[axis];
    if (count <= 1)
        return (dense_map){.output = output, .height = 1, .width = 1, .channels = sides[0]};
    dense_map last = {.output = output, .height = sides[0], .width = sides[1], .channels = 1};
    bool may_be_last = spans_input(hints, last.height, last.width);
    /* Tracing Depth Anything may fix the size to which it resizes its result. */
    if (count == 2) return may_be_last || hints->named_task == BESRA_TASK_DEPTH ? last : none;
    last.channels = sides[2];
    dense_map first = {.output = output,
                       .height = sides[1],
                       .width = sides[2],
                       .channels = sides[0],
                       .channels_first = true};
    bool may_be_first = spans_input(hints, first.height, first.width);
    if (count > 3 || !(may_be_first || may_be_last)) return none;
    if (may_be_first && may_be_last) return graph->inputs[0].channels_last ? last : first;
    return may_be_first ? first : last;
}

static int64_t cells_of(const dense_map *map) { return map->height * map->width; }

static bool is_auxiliary(const besra_hints *hints, int output) {
    return strstr(hints->outputs[output].name, "aux") != NULL;
}

/* Outputs that served training come beside the real one. A semantic network's is the first. Of
 * depths and mattes it is the largest, and then the one that is computed last. */
static bool is_better(const besra_hints *hints, const dense_map *map, const dense_map *best) {
    if (is_auxiliary(hints, map->output) != is_auxiliary(hints, best->output))
        return is_auxiliary(hints, best->output);
    if (map->channels > 1) return false;
    if (cells_of(map) != cells_of(best)) return cells_of(map) > cells_of(best);
    return map->ending.layer_id > best->ending.layer_id;
}

/* Maps of many channels and several sizes are a detector's levels. */
static bool go_together(const dense_map *a, const dense_map *b) {
    return a->channels == b->channels && cells_of(a) > 1 && cells_of(b) > 1 &&
           (a->channels == 1 || cells_of(a) == cells_of(b));
}

static dense_map find_map(besra_builder *b, const besra_hints *hints) {
    dense_map best = {0};
    if (hints->tail || hints->nms_count || hints->yolo_count) return best;
    besra_formula *formula = besra_formula_create(b);
    for (int i = 0; i < hints->output_count; i++) {
        dense_map map = shape_of(b->graph, hints, i);
        if (!map.channels || !cells_of(&map) || (i > 0 && !go_together(&map, &best)))
            return (dense_map){0};
        map.ending = besra_trace_ending(formula, hints->outputs[i].value);
        if (i == 0 || is_better(hints, &map, &best)) best = map;
    }
    return best;
}

static bool has_rival(const besra_hints *hints, const dense_map *map) {
    for (int i = 0; i < hints->output_count; i++)
        if (i != map->output && !is_auxiliary(hints, i)) return true;
    return false;
}

static bool is_named(const besra_hints *hints, const dense_map *map, const char *names) {
    return besra_text_choice(hints->outputs[map->output].name, names) >= 0;
}

/* A linear layer ends embeddings and regressions too, so something else must speak of classes. */
static bool lists_classes(const besra_hints *hints, const besra_settings *settings,
                          const dense_map *map) {
    bool has_names = settings->has_names || hints->has_labels || hints->name_count == map->channels;
    bool is_for_imagenet =
        map->channels == IMAGENET_CLASSES || map->channels == IMAGENET_CLASSES + 1;
    return has_names || is_for_imagenet || is_named(hints, map, "logits");
}

/* A small linear map may be a detector's or a pose network's, and one with the input's channels a
 * picture. No ending shows what one channel is: a sigmoid ends mattes, depths and masks, and a ReLU
 * depths, crowd densities and grey pictures. */
static besra_task shown_task(const besra_graph *graph, const besra_hints *hints,
                             const besra_settings *settings, const dense_map *map) {
    besra_ending_kind ending = map->ending.kind;
    bool has_softmax = ending == BESRA_ENDS_IN_SOFTMAX && map->ending.choices == map->channels;
    bool has_logits = ending == BESRA_ENDS_LINEAR && map->channels > 1;
    if (!map->channels || has_rival(hints, map)) return BESRA_TASK_NONE;
    if (cells_of(map) == 1) {
        bool classifies = has_softmax || (has_logits && lists_classes(hints, settings, map));
        return classifies ? BESRA_TASK_CLASSIFY : BESRA_TASK_NONE;
    }
    if (map->channels == 1 && ending == BESRA_ENDS_IN_IDS) return BESRA_TASK_SEMANTIC;
    if (map->channels == 1 && is_named(hints, map, "depth|predicted_depth"))
        return BESRA_TASK_DEPTH;
    bool labels_pixels = has_logits && cells_of(map) == hints->width * hints->height &&
                         map->channels != graph->inputs[0].value->shape.dims[BESRA_AXIS_C];
    return has_softmax || labels_pixels ? BESRA_TASK_SEMANTIC : BESRA_TASK_NONE;
}

static bool suits(const dense_map *map, besra_task task) {
    besra_ending_kind ending = map->ending.kind;
    if (!map->channels || (cells_of(map) == 1) != (task == BESRA_TASK_CLASSIFY)) return false;
    if (ending == BESRA_ENDS_IN_IDS) return task == BESRA_TASK_SEMANTIC && map->channels == 1;
    if (task == BESRA_TASK_DEPTH) return map->channels == 1;
    if (ending == BESRA_ENDS_SCALED) return task == BESRA_TASK_SEMANTIC && map->channels > 1;
    if (map->channels == 1 && ending == BESRA_ENDS_NON_NEGATIVE) return false;
    if (task == BESRA_TASK_MATTE) return map->channels <= 2;
    return task == BESRA_TASK_CLASSIFY || task == BESRA_TASK_SEMANTIC;
}

static bool holds_probabilities(const dense_map *map) {
    return map->ending.kind == BESRA_ENDS_IN_SOFTMAX || map->ending.kind == BESRA_ENDS_IN_FRACTION;
}

/* As [B, cells, 1, channels]. */
static besra_value *view_of(besra_builder *b, besra_value *value, const dense_map *map) {
    value = besra_build_cast(b, value, BESRA_F32);
    int64_t batch = besra_batch_of(b->graph);
    if (map->channels_first) {
        besra_shape planar = {4, {batch, map->channels, map->height, map->width}};
        value =
            besra_build_move_axis(b, besra_build_reshape(b, value, planar), BESRA_AXIS_C, CHANNELS);
    }
    return besra_build_reshape(b, value,
                               (besra_shape){4, {batch, cells_of(map), 1, map->channels}});
}

static besra_value *as_probabilities(besra_builder *b, besra_value *logits, bool are_independent) {
    if (are_independent || logits->shape.dims[CHANNELS] == 1)
        return besra_build_activate(b, logits, (besra_activation){.kind = BESRA_ACT_SIGMOID});
    return BESRA_BUILD(b, softmax, &(besra_along_attrs){.axis = CHANNELS}, logits);
}

/* Of two channels, the second is the foreground. */
static besra_value *alpha_of(besra_builder *b, const dense_map *map, besra_value *view) {
    if (map->ending.kind == BESRA_ENDS_LINEAR || (map->channels == 2 && !holds_probabilities(map)))
        view = as_probabilities(b, view, false);
    return besra_build_slice(b, view, CHANNELS, map->channels - 1, 1);
}

static void count_semantic_classes(besra_builder *b, const dense_map *map, besra_head *head) {
    head->map_holds_ids = map->ending.kind == BESRA_ENDS_IN_IDS;
    head->map_threshold = holds_probabilities(map) ? 0.5f : 0;
    int64_t count = head->map_holds_ids ? map->ending.choices : BESRA_MAX(map->channels, 2);
    BESRA_SUPPORT(b, count <= MOST_SEMANTIC_CLASSES,
                  "its map has %lld classes, and a class map holds at most %d", (long long)count,
                  MOST_SEMANTIC_CLASSES);
    head->class_count = (int)count;
}

/* Gives the value that the engine is to read, and makes the map describe it. */
static besra_value *before_enlarging(besra_value *output, dense_map *map, besra_head *head) {
    if (!map->channels_first && !head->map_holds_ids) return output;
    besra_enlargement found =
        besra_find_enlargement(output, map->height, map->width, head->map_holds_ids);
    if (!found.scores) return output;
    head->map.enlarged_width = (int32_t)map->width;
    head->map.enlarged_height = (int32_t)map->height;
    head->map.enlarges_with_aligned_corners = found.aligns_corners;
    const int64_t *dims = found.scores->shape.dims;
    map->channels = dims[BESRA_AXIS_C];
    map->height = dims[BESRA_AXIS_H];
    map->width = dims[BESRA_AXIS_W];
    map->channels_first = true;
    return found.scores;
}

static const char *meaning_of(const dense_map *map, besra_task task) {
    if (task == BESRA_TASK_DEPTH) return "depth";
    if (task == BESRA_TASK_MATTE) return holds_probabilities(map) ? "alpha" : "alpha logit";
    if (map->ending.kind == BESRA_ENDS_IN_IDS) return "class index";
    return holds_probabilities(map) ? "class score" : "class logit";
}

static const char *describe(besra_builder *b, const besra_hints *hints, const dense_map *map,
                            besra_task task) {
    besra_phrase text = {0};
    for (int i = 0; i < hints->output_count; i++) {
        const besra_port *port = &hints->outputs[i];
        besra_phrase_add(&text, "\n", "\"%.40s\" %s:", port->name,
                         besra_shape_format(&port->value->shape).text);
        if (i == map->output && map->channels > 1)
            besra_phrase_add(&text, " ", "0-%lld", (long long)map->channels - 1);
        besra_phrase_add(&text, " ", "%s", i == map->output ? meaning_of(map, task) : "not read");
    }
    return besra_phrase_keep(b, &text);
}

bool besra_read_map_head(besra_builder *b, const besra_hints *hints, const besra_settings *settings,
                         besra_task task, besra_head *head) {
    dense_map map = find_map(b, hints);
    if (!task) task = shown_task(b->graph, hints, settings, &map);
    if (!besra_task_is_map(task) || !suits(&map, task)) return false;
    *head = (besra_head){.kind = besra_name_of_task(task),
                         .description = besra_name_of_task(task),
                         .columns = describe(b, hints, &map, task),
                         .map_task = task,
                         .unit = {(float)hints->width, (float)hints->height}};
    besra_value *value = hints->outputs[map.output].value;
    if (task == BESRA_TASK_SEMANTIC) {
        count_semantic_classes(b, &map, head);
        value = before_enlarging(value, &map, head);
    }
    besra_value *view = view_of(b, value, &map);
    if (task == BESRA_TASK_CLASSIFY) {
        if (!holds_probabilities(&map)) view = as_probabilities(b, view, hints->is_multi_label);
        head->class_count = (int)map.channels;
    }
    if (task == BESRA_TASK_MATTE) view = alpha_of(b, &map, view);
    head->map.plane = besra_add_plane(b, view);
    head->map.width = (int32_t)map.width;
    head->map.height = (int32_t)map.height;
    head->map.channels = (int32_t)view->shape.dims[CHANNELS];
    return true;
}

const char *besra_advise_map_tasks(besra_builder *b, const besra_hints *hints) {
    static const char *const conditions[] = {[BESRA_TASK_CLASSIFY] = "for a classifier",
                                             [BESRA_TASK_SEMANTIC] = "for a class at each pixel",
                                             [BESRA_TASK_DEPTH] = "for depth",
                                             [BESRA_TASK_MATTE] = "for alpha"};
    dense_map map = find_map(b, hints);
    besra_phrase text = {0};
    for (besra_task task = BESRA_TASK_CLASSIFY; task <= BESRA_TASK_MATTE; task++)
        if (suits(&map, task) &&
            (task != BESRA_TASK_SEMANTIC || map.channels <= MOST_SEMANTIC_CLASSES))
            besra_phrase_add(&text, ", or ", "`task=%s` %s", besra_name_of_task(task),
                             conditions[task]);
    return text.length ? besra_phrase_keep(b, &text) : NULL;
}
