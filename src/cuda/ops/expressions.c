/* The table's entries for expressions. A kernel's variant is its lanes. */
#include "cuda/ops/ops.h"
#include "graph/expression.h"

/* Fewer threads than this leave most of the GPU idle, and then short runs end sooner. */
enum { ENOUGH_THREADS = 16384 };

static int operand_count(const besra_instruction *instruction) {
    if (instruction->kind == BESRA_INSTRUCTION_INPUT ||
        instruction->kind == BESRA_INSTRUCTION_NUMBER)
        return 0;
    if (instruction->kind == BESRA_INSTRUCTION_COPY) return 1;
    return instruction->kind < BESRA_BINARY_COUNT ? 2 : 3;
}

/* Inputs and numbers come first, all at once. Each other instruction takes the first slot whose
 * instruction has had its last reader. Returns how many slots there are. */
static int assign_slots(const besra_node *node, uint8_t *slots) {
    const besra_expression *expression = node->attrs;
    int last_reader[BESRA_MOST_INSTRUCTIONS] = {0}, busy_until[BESRA_MOST_INSTRUCTIONS] = {0},
        count = 0;
    for (int i = 0; i < expression->instruction_count; i++)
        for (int k = 0; k < operand_count(&expression->instructions[i]); k++)
            last_reader[expression->instructions[i].operands[k]] = i;
    for (int i = 0; i <= node->more_output_count; i++)
        last_reader[expression->results[i]] = expression->instruction_count;
    for (int i = 0; i < expression->instruction_count; i++) {
        if (operand_count(&expression->instructions[i]) > 0) continue;
        slots[i] = (uint8_t)count;
        busy_until[count++] = last_reader[i];
    }
    for (int i = 0; i < expression->instruction_count; i++) {
        if (operand_count(&expression->instructions[i]) == 0) continue;
        int slot = 0;
        while (slot < count && busy_until[slot] > i) slot++;
        slots[i] = (uint8_t)slot;
        busy_until[slot] = last_reader[i];
        count = BESRA_MAX(count, slot + 1);
    }
    return count;
}

static besra_expression_operand operand_of(besra_view view, int lanes, int slot) {
    besra_expression_operand operand = {.data = view.data,
                                        .element_bytes = (int16_t)besra_type_size(view.type),
                                        .slot = (int16_t)slot};
    for (int i = 0, axis = view.shape.rank - 1; axis >= 0; i++, axis--)
        if (view.shape.dims[axis] > 1) operand.strides[i] = (int32_t)view.strides[axis];
    operand.strides[0] *= lanes;
    return operand;
}

static void list_inputs(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                        const uint8_t *slots, besra_expression_params *p) {
    const besra_expression *expression = step->node->attrs;
    for (int i = 0; i < expression->instruction_count; i++) {
        if (expression->instructions[i].kind != BESRA_INSTRUCTION_INPUT) continue;
        besra_view input =
            besra_cuda_input(step, workspace, expression->instructions[i].operands[0]);
        p->inputs[p->input_count++] = operand_of(input, step->kernel->variant, slots[i]);
    }
}

static void list_instructions(const besra_expression *expression, const uint8_t *slots,
                              bool numbers, besra_expression_params *p) {
    for (int i = 0; i < expression->instruction_count; i++) {
        besra_instruction instruction = expression->instructions[i];
        if (instruction.kind == BESRA_INSTRUCTION_INPUT ||
            (instruction.kind == BESRA_INSTRUCTION_NUMBER) != numbers)
            continue;
        besra_expression_instruction *listed = &p->instructions[p->instruction_count++];
        *listed = (besra_expression_instruction){
            .kind = instruction.kind,
            .slot = slots[i],
            .activation = (uint16_t)instruction.activation.kind,
            .a = numbers ? instruction.number : instruction.activation.a,
            .b = instruction.activation.b};
        for (int k = 0; k < operand_count(&instruction); k++)
            listed->operands[k] = slots[instruction.operands[k]];
    }
}

static void expression_emit(const besra_cuda_step *step, const besra_cuda_workspace *workspace,
                            besra_cuda_launch *launch) {
    const besra_node *node = step->node;
    const besra_expression *expression = node->attrs;
    const besra_shape *shape = &expression->shape;
    int lanes = step->kernel->variant;
    uint8_t slots[BESRA_MOST_INSTRUCTIONS] = {0};
    int slot_count = assign_slots(node, slots);
    besra_expression_params *p = &launch->params.expression;
    *p = (besra_expression_params){.item_count = (int32_t)(besra_shape_count(shape) / lanes),
                                   .output_count = 1 + node->more_output_count};
    for (int i = 0; i < BESRA_EXPRESSION_RANK - 1; i++) {
        int64_t length = i < shape->rank ? shape->dims[shape->rank - 1 - i] : 1;
        p->dims[i] = besra_divisor_of(i == 0 ? length / lanes : length);
    }
    list_inputs(step, workspace, slots, p);
    list_instructions(expression, slots, true, p);
    p->number_count = p->instruction_count;
    list_instructions(expression, slots, false, p);
    for (int i = 0; i < p->output_count; i++)
        p->outputs[i] = operand_of(besra_value_view(besra_node_output(node, i), workspace->arena),
                                   lanes, slots[expression->results[i]]);
    launch->threads = BESRA_EXPRESSION_BLOCK;
    launch->grid_x = besra_ceil_div(p->item_count, BESRA_EXPRESSION_BLOCK);
    launch->shared_bytes = slot_count * BESRA_EXPRESSION_BLOCK * lanes * (int)sizeof(float);
}

/* Whether a view's last axis is broadcast, or can be read in aligned runs of so many. */
static bool has_runs(const besra_value *view, int lanes) {
    int last = view->shape.rank - 1;
    if (lanes == 1 || view->shape.dims[last] == 1) return true;
    bool has = besra_type_is_real(view->type) && view->strides[last] == 1 &&
               view->shape.dims[last] % lanes == 0 && view->offset % lanes == 0;
    for (int axis = 0; axis < last; axis++)
        has &= view->shape.dims[axis] == 1 || view->strides[axis] % lanes == 0;
    return has;
}

static bool expression_supports(const besra_cuda_step *step) {
    const besra_node *node = step->node;
    int lanes = step->kernel->variant;
    uint8_t slots[BESRA_MOST_INSTRUCTIONS];
    bool supports = true;
    for (int i = 0; i < node->input_count; i++)
        supports &= !node->inputs[i] || has_runs(node->inputs[i], lanes);
    for (int i = 0; i <= node->more_output_count; i++)
        supports &= has_runs(besra_node_output(node, i), lanes);
    int bytes = assign_slots(node, slots) * BESRA_EXPRESSION_BLOCK * lanes * (int)sizeof(float);
    return supports && bytes + BESRA_EXPRESSION_STATIC_BYTES <= step->device->block_shared_bytes;
}

static bool expression_suits(const besra_cuda_step *step) {
    const besra_expression *expression = step->node->attrs;
    return step->kernel->variant == 1 ||
           besra_shape_count(&expression->shape) / step->kernel->variant >= ENOUGH_THREADS;
}

#define ENTRY(lanes)                                                                               \
    {.name = "expression_x" #lanes,                                                                \
     .module = BESRA_MODULE_expressions,                                                           \
     .family = BESRA_FAMILY_SIMT,                                                                  \
     .op = &besra_op_expression,                                                                   \
     .type = BESRA_ANY_TYPE,                                                                       \
     .variant = (lanes),                                                                           \
     .supports = expression_supports,                                                              \
     .suits = expression_suits,                                                                    \
     .emit = expression_emit},
const besra_cuda_kernel besra_cuda_expression_kernels[] = {BESRA_EXPRESSION_LANES(ENTRY){0}};
