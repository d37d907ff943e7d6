#include "heads/selection.h"

#include <stdlib.h>

enum { TRIED_SCORES = 4 };

typedef struct {
    const besra_hints *hints;
    besra_sketch *sketch;
} sketch_job;

static void draw_sketch(besra_builder *b, void *context) {
    sketch_job *job = context;
    job->hints->tail->sketch(job->hints->tail, b, job->hints->boundary, job->sketch);
}

bool besra_sketch_tail(besra_builder *b, const besra_hints *hints, besra_sketch *sketch) {
    if (!hints->tail->sketch) return false;
    sketch->first_id = b->graph->value_count;
    besra_error why;
    besra_builder trial = *b;
    trial.error = &why;
    besra_status status = besra_build_run(&trial, draw_sketch, &(sketch_job){hints, sketch});
    if (status == BESRA_ERR_MEMORY) besra_build_stop(b, BESRA_OUT_OF_MEMORY(b->error));
    return status == BESRA_OK;
}

const char *besra_trace_tail(besra_formula *formula, const besra_hints *hints, besra_sketch *sketch,
                             besra_tables *tables) {
    if (!besra_sketch_tail(formula->b, hints, sketch))
        return "the way in which it picks its boxes cannot be traced";
    *tables = besra_trace_tables(formula, hints, sketch->outputs, hints->output_count);
    for (int i = 0; i < tables->count; i++) tables->at[i].is_selected = true;
    return NULL;
}

static bool is_constant(const besra_traced_column *column) {
    return column->role == BESRA_ROLE_CONSTANT || column->role == BESRA_ROLE_ROW_CONSTANT;
}

/* Whether it is `score * (score > threshold)`. */
static bool is_thresholded(const besra_value *value) {
    if (!besra_is_binary(value, BESRA_BINARY_MULTIPLY)) return false;
    const besra_value *test = value->producer->inputs[1];
    if (besra_made_by(test, &besra_op_convert)) test = test->producer->inputs[0];
    return besra_is_binary(test, BESRA_BINARY_LESS) && test->producer->inputs[0]->constant &&
           test->producer->inputs[1] == value->producer->inputs[0];
}

/* Steps over a cast, a threshold, or a choice that the sketch has made. */
static bool step_through(besra_place *place) {
    if (besra_made_by(place->value, &besra_op_convert) || is_thresholded(place->value)) {
        *place = besra_place_in_input(*place, 0);
        return true;
    }
    if (!besra_made_by(place->value, &besra_op_select)) return false;
    besra_place condition = besra_place_in_input(*place, 0);
    const besra_value *flags = condition.value;
    if (!flags->constant) return false;
    bool holds = besra_get_integer(flags->constant, flags->type, besra_place_index(condition));
    *place = besra_place_in_input(*place, holds ? 1 : 2);
    return true;
}

static bool is_flat(const besra_value *value, int64_t batch) {
    int64_t count = besra_shape_count(&value->shape);
    for (int axis = 0; axis < value->shape.rank; axis++)
        if (value->shape.dims[axis] == count || value->shape.dims[axis] * batch == count)
            return true;
    return false;
}

/* Exporters take one image out of the batch, or flatten their scores, before they pick. */
static bool has_lost_axis(const besra_value *value, int64_t batch) {
    if (batch > 1 && (value->shape.rank == 0 || value->shape.dims[0] != batch)) return true;
    return besra_made_by(value, &besra_op_reshape) && is_flat(value, batch) &&
           !is_flat(value->producer->inputs[0], batch);
}

static besra_value *moved_from(besra_place place, int first_id, int64_t batch) {
    while (place.value->id >= first_id || has_lost_axis(place.value, batch))
        if (!besra_step_back(&place) && !step_through(&place)) return NULL;
    return place.value;
}

int64_t besra_count_picked_images(const besra_sketch *sketch, int64_t batch) {
    int64_t count = 0;
    for (int i = 0; i < sketch->choice_count; i++)
        count += sketch->choices[i].kind == BESRA_CHOICE_NMS ||
                 sketch->choices[i].kind == BESRA_CHOICE_FAST_NMS;
    return BESRA_MAX(count, batch);
}

int besra_find_candidates(const besra_table *table, int first_id, int64_t batch,
                          besra_value **tensors) {
    int count = 0;
    BESRA_EACH_COLUMN (column, table) {
        if (is_constant(column)) continue;
        besra_value *tensor =
            moved_from(besra_column_place(column, table->samples[0]), first_id, batch);
        if (!tensor || column->role == BESRA_ROLE_UNKNOWN) return 0;
        for (int i = 1; i < table->sample_count; i++)
            if (moved_from(besra_column_place(column, table->samples[i]), first_id, batch) !=
                tensor)
                return 0;
        int index = 0;
        while (index < count && tensors[index] != tensor) index++;
        if (index == BESRA_MOST_OUTPUTS) return 0;
        tensors[index] = tensor;
        count = BESRA_MAX(count, index + 1);
    }
    return count;
}

static const besra_term *first_element(besra_formula *formula, besra_value *value) {
    if (besra_shape_count(&value->shape) == 0) return NULL;
    return besra_formula_of(formula, (besra_place){.value = value});
}

static bool read_mask(besra_formula *formula, const besra_choice *mask,
                      besra_selection_rule *rule) {
    const besra_term *test = first_element(formula, mask->operand);
    if (!test || test->kind != BESRA_TERM_BINARY || test->binary_kind < BESRA_BINARY_LESS ||
        test->operands[0]->value_kind != BESRA_VALUE_CONSTANT ||
        test->operands[1]->value_kind != BESRA_VALUE_PROBABILITY)
        return false;
    rule->score_threshold = fmaxf(rule->score_threshold, test->operands[0]->number);
    return true;
}

/* A limit on rows is not one on pairs of row and class. Going without it loses no box. */
static bool read_top_k(besra_formula *formula, const besra_choice *top_k, bool ranks_rows,
                       besra_selection_rule *rule) {
    const besra_shape *shape = &top_k->operand->shape;
    int64_t length = shape->dims[top_k->axis];
    int64_t batch = besra_batch_of(formula->b->graph);
    const besra_term *score = first_element(formula, top_k->operand);
    if (!score || score->value_kind != BESRA_VALUE_PROBABILITY ||
        besra_shape_count(shape) > batch * length)
        return false;
    besra_past_threshold(score, &rule->score_threshold);
    if (!rule->has_nms && ranks_rows && top_k->limit < length) rule->top_k = (uint32_t)top_k->limit;
    return true;
}

enum { PASSED_COSINE = 1, PASSED_LOGARITHM = 2, PASSED_CLASS_INDEX = 4, PASSED_MAXIMUM = 8 };

/* What lies between the network's tensors and a value of the sketch. A formula of it would be too
 * long. */
static unsigned steps_before(besra_formula *formula, const besra_value *value, int first_id) {
    besra_graph *graph = formula->b->graph;
    uint8_t *steps = BESRA_BUILD_NEW(formula->b, uint8_t, graph->value_count);
    BESRA_EACH_NODE (node, graph) {
        if (node->output->id < first_id) continue;
        uint8_t *own = &steps[node->output->id];
        if (besra_is_activation(node->output, BESRA_ACT_COS)) *own |= PASSED_COSINE;
        if (besra_is_activation(node->output, BESRA_ACT_LOG)) *own |= PASSED_LOGARITHM;
        if (node->op == &besra_op_reduce &&
            ((const besra_along_attrs *)node->attrs)->kind == BESRA_BINARY_MAXIMUM)
            *own |= PASSED_MAXIMUM;
        for (int i = 0; i < node->input_count; i++) {
            besra_value *input = node->inputs[i];
            if (!input || input->constant) continue;
            const besra_term *term = input->id < first_id ? first_element(formula, input) : NULL;
            if (term && term->passed & BESRA_PASSED_POSITION) *own |= PASSED_CLASS_INDEX;
            *own |= steps[input->id];
        }
    }
    return steps[value->id];
}

/* One list of scores is suppressed across classes, unless each class's boxes were moved apart:
 * by a class index, or as in torchvision by multiples of the largest coordinate. */
static bool read_nms(besra_formula *formula, const besra_choice *nms, bool ranks_rows, int first_id,
                     besra_selection_rule *rule) {
    const int64_t *dims = nms->operand->shape.dims;
    const besra_term *score = first_element(formula, nms->operand);
    if (!score || score->value_kind != BESRA_VALUE_PROBABILITY || nms->limit <= 0) return false;
    const besra_term *corner = first_element(formula, nms->boxes);
    bool is_batched = !ranks_rows && steps_before(formula, nms->boxes, first_id) & PASSED_MAXIMUM;
    if (!is_batched && (!corner || (dims[1] == 1 && !ranks_rows))) return false;
    rule->has_nms = true;
    rule->is_agnostic = dims[1] == 1 && !is_batched && !(corner->passed & BESRA_PASSED_POSITION);
    rule->iou_threshold = besra_clamp(nms->iou_threshold, 0, 1);
    rule->score_threshold = fmaxf(rule->score_threshold, nms->score_threshold);
    if (nms->limit < dims[2])
        *(dims[1] == 1 ? &rule->max_detections : &rule->max_per_class) = (uint32_t)nms->limit;
    return true;
}

/* Of the overlaps of rotated boxes, only ProbIoU takes a logarithm. */
static bool read_fast_nms(besra_formula *formula, const besra_choice *nms, int first_id,
                          besra_selection_rule *rule) {
    unsigned steps = steps_before(formula, nms->operand, first_id);
    /* That of a padded image shows no classes. */
    rule->is_agnostic = (rule->is_agnostic || !rule->has_nms) && !(steps & PASSED_CLASS_INDEX);
    rule->has_nms = true;
    rule->iou_threshold = besra_clamp(nms->iou_threshold, 0, 1);
    return (steps & PASSED_COSINE) && (steps & PASSED_LOGARITHM);
}

static bool is_of_padded_image(besra_formula *formula, const besra_choice *choice) {
    const besra_term *first = first_element(formula, choice->operand);
    return first && !first->source;
}

static bool limits_rows(const besra_choice *last, int64_t row_count) {
    if (row_count != last->kept) return true;
    return last->kind == BESRA_CHOICE_TOP_K && last->limit < last->operand->shape.dims[last->axis];
}

bool besra_read_selection_rule(besra_formula *formula, const besra_sketch *sketch,
                               const besra_table *kept, const besra_decoded *candidates,
                               besra_selection_rule *rule) {
    bool ranks_rows = candidates->gives_best_class || candidates->classes.count == 1;
    const besra_choice *end = sketch->choices + sketch->choice_count;
    int64_t batch = besra_batch_of(formula->b->graph);
    bool is_padded = besra_count_picked_images(sketch, batch) > batch;
    *rule = (besra_selection_rule){0};
    for (const besra_choice *choice = sketch->choices; choice < end; choice++) {
        if (is_padded && choice->kind != BESRA_CHOICE_FAST_NMS &&
            is_of_padded_image(formula, choice))
            continue;
        bool is_read = false;
        if (choice->kind == BESRA_CHOICE_MASK) is_read = read_mask(formula, choice, rule);
        if (choice->kind == BESRA_CHOICE_TOP_K)
            is_read = read_top_k(formula, choice, ranks_rows, rule);
        if (choice->kind == BESRA_CHOICE_NMS)
            is_read = !candidates->is_rotated &&
                      read_nms(formula, choice, ranks_rows, sketch->first_id, rule);
        if (choice->kind == BESRA_CHOICE_FAST_NMS)
            is_read = candidates->is_rotated && ranks_rows &&
                      read_fast_nms(formula, choice, sketch->first_id, rule);
        if (!is_read) return false;
    }
    if (sketch->choice_count && limits_rows(end - 1, kept->row_count) &&
        (!rule->max_detections || kept->row_count < rule->max_detections))
        rule->max_detections = (uint32_t)kept->row_count;
    return true;
}

/* The classes of an NMS that takes each apart; otherwise 0. */
static int64_t count_suppressed_classes(const besra_sketch *sketch) {
    for (int i = 0; i < sketch->choice_count; i++) {
        const besra_choice *choice = &sketch->choices[i];
        if (choice->kind == BESRA_CHOICE_NMS && choice->operand->shape.dims[1] > 1)
            return choice->operand->shape.dims[1];
    }
    return 0;
}

/* A score's channel is its class, plus a multiple of the number of channels for an anchor. So the
 * channels less the right labels have that number as a common divisor, which exceeds each label. */
static bool are_labels_of(besra_formula *formula, const besra_sketch *sketch,
                          const besra_table *table, const besra_traced_column *scores,
                          besra_labels *labels) {
    int64_t period = 0;
    int64_t first_offset = 0;
    int64_t largest = 0;
    bool has_zero = false;
    for (int i = 0; i < table->sample_count; i++) {
        besra_traced_column score = {.tensor = scores->tensor, .field = scores->field};
        const besra_term *label =
            besra_formula_of(formula, besra_column_place(labels->column, table->samples[i]));
        if (!label || !(fabsf(label->number) < 0x1p24f)) return false;
        int64_t number = (int64_t)label->number;
        if (!besra_trace_source(formula, &score, table->samples[i])) return false;
        if (!score.source.has_cell) return true;
        int64_t offset = score.source.channel - number;
        if (i == 0) first_offset = offset;
        period = besra_common_divisor(period, score.source.layer->shape.dims[BESRA_AXIS_C]);
        period = besra_common_divisor(period, llabs(offset - first_offset));
        largest = BESRA_MAX(largest, number);
        has_zero |= number == 0;
    }
    if (period == 0 || largest > period) return false;
    bool is_shifted = first_offset == -1 || (first_offset + 1) % period == 0;
    bool is_softmax = scores->source.bins != 0;
    /* MMDetection's softmax has its background last, and cuts it off before its NMS. */
    int64_t labels_seen = BESRA_MAX(count_suppressed_classes(sketch), largest + 1);
    bool ends_with_background = has_zero && labels_seen < period;
    labels->starts_at_one = is_softmax ? first_offset % period == 0 && !ends_with_background
                                       : is_shifted && largest > 0;
    if (is_shifted || first_offset % period == 0) labels->class_count = period - is_softmax;
    return true;
}

static bool find_labels_of_role(besra_formula *formula, const besra_sketch *sketch,
                                const besra_table *kept, besra_role role, besra_labels *labels) {
    BESRA_EACH_COLUMN (column, kept) {
        int tried = 0;
        BESRA_EACH_COLUMN (scores, kept) {
            if (column->role != role || tried == TRIED_SCORES) break;
            if (scores->role != BESRA_ROLE_PROBABILITY) continue;
            tried++;
            *labels = (besra_labels){.column = column};
            if (are_labels_of(formula, sketch, kept, scores, labels)) return true;
        }
    }
    return false;
}

besra_labels besra_find_labels(besra_formula *formula, const besra_sketch *sketch,
                               const besra_table *kept) {
    besra_labels labels = {.column = besra_find_column(kept, BESRA_ROLE_CLASS_INDEX)};
    if (labels.column) {
        besra_place place = besra_column_place(labels.column, kept->samples[0]);
        labels.class_count = besra_formula_of(formula, place)->bin;
        return labels;
    }
    if (find_labels_of_role(formula, sketch, kept, BESRA_ROLE_ROW_CONSTANT, &labels)) return labels;
    bool has_one_class = find_labels_of_role(formula, sketch, kept, BESRA_ROLE_CONSTANT, &labels) &&
                         labels.class_count == 1;
    return has_one_class ? labels : (besra_labels){0};
}

/* The tail's outputs are read as they lie in memory, a row after another. */
static bool locate(const besra_sketch *sketch, const besra_traced_column *column,
                   besra_column *place) {
    const besra_shape *shape = &sketch->outputs[column->output]->shape;
    int64_t fields = column->tensor->shape.dims[2];
    *place =
        (besra_column){.output = column->output, .first = (int)column->field, .width = (int)fields};
    return fields == 1 || shape->dims[shape->rank - 1] == fields;
}

const char *besra_locate_final_rows(const besra_sketch *sketch, const besra_decoded *kept,
                                    besra_labels labels, besra_final_rows *rows) {
    *rows = (besra_final_rows){.has_background = labels.starts_at_one};
    besra_traced_column **box = kept->box.at;
    bool is_in_order = kept->has_corners;
    for (int i = 1; i < 4; i++)
        is_in_order &= box[i]->tensor == box[0]->tensor && box[i]->field == box[0]->field + i;
    if (!labels.column) return "the classes of the boxes that it keeps are not among its outputs";
    if (kept->classes.count != 1 || kept->objectness.count || kept->are_logits)
        return "it does not give one score from 0 to 1 for each box that it keeps";
    if (!is_in_order || !locate(sketch, box[0], &rows->boxes) ||
        !locate(sketch, kept->classes.at[0], &rows->scores) ||
        !locate(sketch, labels.column, &rows->classes))
        return "it computes its boxes after it picks them, and not as rows of x1, y1, x2, y2";
    return NULL;
}
