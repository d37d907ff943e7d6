#include "heads/maps.h"

#include "base/text.h"
#include "heads/describe.h"
#include "heads/enlargement.h"
#include "heads/map_choice.h"
#include "heads/planes.h"
#include "model/task.h"

enum { CHANNELS = 3 };                /* The axis, in a plane. */
enum { MOST_SEMANTIC_CLASSES = 256 }; /* A class map is of bytes. */
enum { IMAGENET_CLASSES = 1000 };     /* TensorFlow's models add a background. */

static bool has_rival(const besra_hints *hints, const besra_output_map *map) {
    for (int i = 0; i < hints->output_count; i++)
        if (i != map->output && !besra_is_auxiliary(hints, i)) return true;
    return false;
}

static bool is_named(const besra_hints *hints, const besra_output_map *map, const char *names) {
    return besra_text_choice(hints->outputs[map->output].name, names) >= 0;
}

/* A linear layer ends embeddings and regressions too, so something else must speak of classes. */
static bool lists_classes(const besra_hints *hints, const besra_settings *settings,
                          const besra_output_map *map) {
    bool has_names = settings->has_names || hints->has_labels || hints->name_count == map->channels;
    bool is_for_imagenet =
        map->channels == IMAGENET_CLASSES || map->channels == IMAGENET_CLASSES + 1;
    return has_names || is_for_imagenet || is_named(hints, map, "logits");
}

/* A small linear map may be a detector's or a pose network's, and one with the input's channels a
 * picture. No ending shows what one channel is: a sigmoid ends mattes, depths and masks, and a ReLU
 * depths, crowd densities and grey pictures. */
static besra_task shown_task(const besra_graph *graph, const besra_hints *hints,
                             const besra_settings *settings, const besra_output_map *map) {
    besra_ending_kind ending = map->ending.kind;
    bool has_softmax = ending == BESRA_ENDS_IN_SOFTMAX && map->ending.choices == map->channels;
    bool has_logits = ending == BESRA_ENDS_LINEAR && map->channels > 1;
    if (!map->channels || has_rival(hints, map)) return BESRA_TASK_NONE;
    if (besra_map_cells(map) == 1) {
        bool classifies = has_softmax || (has_logits && lists_classes(hints, settings, map));
        return classifies ? BESRA_TASK_CLASSIFY : BESRA_TASK_NONE;
    }
    if (map->channels == 1 && ending == BESRA_ENDS_IN_IDS) return BESRA_TASK_SEMANTIC;
    if (map->channels == 1 && is_named(hints, map, "depth|predicted_depth"))
        return BESRA_TASK_DEPTH;
    bool labels_pixels = has_logits && besra_map_cells(map) == hints->width * hints->height &&
                         map->channels != graph->inputs[0].value->shape.dims[BESRA_AXIS_C];
    return has_softmax || labels_pixels ? BESRA_TASK_SEMANTIC : BESRA_TASK_NONE;
}

static bool suits(const besra_output_map *map, besra_task task) {
    besra_ending_kind ending = map->ending.kind;
    if (!map->channels || (besra_map_cells(map) == 1) != (task == BESRA_TASK_CLASSIFY))
        return false;
    if (ending == BESRA_ENDS_IN_IDS) return task == BESRA_TASK_SEMANTIC && map->channels == 1;
    if (task == BESRA_TASK_DEPTH) return map->channels == 1;
    if (ending == BESRA_ENDS_SCALED) return task == BESRA_TASK_SEMANTIC && map->channels > 1;
    if (map->channels == 1 && ending == BESRA_ENDS_NON_NEGATIVE) return false;
    if (task == BESRA_TASK_MATTE) return map->channels <= 2;
    /* One channel is cut at a threshold, so its numbers must be logits or probabilities. */
    if (task == BESRA_TASK_SEMANTIC) return map->channels > 1 || ending != BESRA_ENDS_OTHERWISE;
    return task == BESRA_TASK_CLASSIFY;
}

static bool holds_probabilities(const besra_output_map *map) {
    return map->ending.kind == BESRA_ENDS_IN_SOFTMAX || map->ending.kind == BESRA_ENDS_IN_FRACTION;
}

/* As [B, cells, 1, channels]. */
static besra_value *view_of(besra_builder *b, besra_value *value, const besra_output_map *map) {
    value = besra_build_cast(b, value, BESRA_F32);
    int64_t batch = besra_batch_of(b->graph);
    if (map->channels_first) {
        besra_shape planar = {4, {batch, map->channels, map->height, map->width}};
        value =
            besra_build_move_axis(b, besra_build_reshape(b, value, planar), BESRA_AXIS_C, CHANNELS);
    }
    return besra_build_reshape(b, value,
                               (besra_shape){4, {batch, besra_map_cells(map), 1, map->channels}});
}

static besra_value *as_probabilities(besra_builder *b, besra_value *logits, bool are_independent) {
    if (are_independent || logits->shape.dims[CHANNELS] == 1)
        return besra_build_activate(b, logits, (besra_activation){.kind = BESRA_ACT_SIGMOID});
    return BESRA_BUILD(b, softmax, &(besra_along_attrs){.axis = CHANNELS}, logits);
}

/* Of two channels, the second is the foreground. */
static besra_value *alpha_of(besra_builder *b, const besra_output_map *map, besra_value *view) {
    if (map->ending.kind == BESRA_ENDS_LINEAR || (map->channels == 2 && !holds_probabilities(map)))
        view = as_probabilities(b, view, false);
    return besra_build_slice(b, view, CHANNELS, map->channels - 1, 1);
}

static void count_semantic_classes(besra_builder *b, const besra_output_map *map,
                                   besra_head *head) {
    head->map_holds_ids = map->ending.kind == BESRA_ENDS_IN_IDS;
    head->map_threshold = holds_probabilities(map) ? 0.5f : 0;
    int64_t count = head->map_holds_ids ? map->ending.choices : BESRA_MAX(map->channels, 2);
    BESRA_SUPPORT(b, count <= MOST_SEMANTIC_CLASSES,
                  "its map has %lld classes, and a class map holds at most %d", (long long)count,
                  MOST_SEMANTIC_CLASSES);
    head->class_count = (int)count;
}

/* Gives the value that the engine is to read, and makes the map describe it. */
static besra_value *before_enlarging(besra_value *output, besra_output_map *map, besra_head *head) {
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

static const char *meaning_of(const besra_output_map *map, besra_task task) {
    if (task == BESRA_TASK_DEPTH) return "depth";
    if (task == BESRA_TASK_MATTE) return holds_probabilities(map) ? "alpha" : "alpha logit";
    if (map->ending.kind == BESRA_ENDS_IN_IDS) return "class index";
    return holds_probabilities(map) ? "class score" : "class logit";
}

static const char *describe(besra_builder *b, const besra_hints *hints, const besra_output_map *map,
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
    besra_output_map map = besra_choose_map(b, hints, task);
    if (!task) task = shown_task(b->graph, hints, settings, &map);
    if (!besra_task_is_map(task) || !suits(&map, task)) return false;
    BESRA_SUPPORT(b, !map.rival,
                  "its outputs `%.40s` and `%.40s` could each be the %s; export it with only that "
                  "output, or name that `%s`",
                  hints->outputs[map.output].name, map.rival, besra_name_of_task(task),
                  besra_name_of_task(task));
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
    besra_phrase text = {0};
    for (besra_task task = BESRA_TASK_CLASSIFY; task <= BESRA_TASK_MATTE; task++) {
        besra_output_map map = besra_choose_map(b, hints, task);
        if (suits(&map, task) && !map.rival &&
            (task != BESRA_TASK_SEMANTIC || map.channels <= MOST_SEMANTIC_CLASSES))
            besra_phrase_add(&text, ", or ", "`task=%s` %s", besra_name_of_task(task),
                             conditions[task]);
    }
    return text.length ? besra_phrase_keep(b, &text) : NULL;
}
