/* The thresholds that an exporter wrote into a model's own NMS, and into the filters before it. */
#include "import/onnx/source.h"

enum { NMS_IOU = 3, NMS_SCORE = 4, LONGEST_CHAIN = 8 };

typedef struct {
    const onnx_file *file;
    const onnx_node **producers; /* For each tensor, or NULL. */
    besra_own_thresholds found;
    float nms_score;
    int nms_count;
} search;

static const onnx_node *producer_past_moves(const search *s, int32_t *tensor) {
    const onnx_node *node = s->producers[*tensor];
    for (int i = 0; i < LONGEST_CHAIN && node && node->input_count; i++) {
        if (besra_text_choice(node->op, "Identity|Cast|Reshape|Squeeze|Unsqueeze|Expand") < 0)
            break;
        *tensor = node->inputs[0];
        node = s->producers[*tensor];
    }
    return node;
}

/* NaN unless the input is one stored real number. */
static float stored_number(const search *s, const onnx_node *reader, int input) {
    if (input >= reader->input_count || !reader->inputs[input]) return NAN;
    int32_t tensor = reader->inputs[input];
    const onnx_node *node = producer_past_moves(s, &tensor);
    const onnx_constant *constant = s->file->tensors[tensor].constant;
    if (node && strcmp(node->op, "Constant") == 0 && node->attribute_count == 1) {
        if (node->attributes->count == 1) return node->attributes->reals[0];
        constant = node->attributes->tensor;
    }
    if (!constant || constant->type != BESRA_F32 || besra_shape_count(&constant->shape) != 1)
        return NAN;
    return *(const float *)constant->data;
}

static bool is_fraction(float number) { return number >= 0 && number <= 1; }

/* Exporters spell `scores[scores > threshold]` as Greater and NonZero. */
static void read_filter(search *s, const onnx_node *non_zero) {
    int32_t mask = non_zero->inputs[0];
    const onnx_node *test = producer_past_moves(s, &mask);
    float threshold = test && strcmp(test->op, "Greater") == 0 ? stored_number(s, test, 1) : NAN;
    if (is_fraction(threshold)) s->found.least_score = fmaxf(s->found.least_score, threshold);
}

/* A detector of two stages has an NMS with another threshold between them. */
static void read_nms(search *s, const onnx_node *node) {
    float iou = stored_number(s, node, NMS_IOU);
    float score = stored_number(s, node, NMS_SCORE);
    bool is_first = s->nms_count++ == 0;
    s->found.can_be_replaced =
        is_fraction(iou) && (is_first || (s->found.can_be_replaced && iou == s->found.iou));
    if (is_fraction(iou)) s->found.iou = iou;
    if (is_fraction(score)) s->nms_score = fmaxf(s->nms_score, score);
}

static void search_graph(search *s, const onnx_graph *graph) {
    for (const onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (int i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].graph) search_graph(s, node->attributes[i].graph);
        if (strcmp(node->op, "NonZero") == 0 && node->input_count) read_filter(s, node);
        if (strcmp(node->op, "NonMaxSuppression") == 0) read_nms(s, node);
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i]) s->producers[node->outputs[i]] = node;
    }
}

besra_own_thresholds onnx_find_thresholds(besra_builder *b, const onnx_file *file) {
    search s = {.file = file,
                .producers = BESRA_BUILD_NEW(b, const onnx_node *, file->tensor_count)};
    search_graph(&s, &file->graph);
    if (!s.found.can_be_replaced) s.found.least_score = fmaxf(s.found.least_score, s.nms_score);
    return s.found;
}
