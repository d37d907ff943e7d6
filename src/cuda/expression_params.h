/* The one argument of the kernels that interpret an expression. */
#ifndef BESRA_CUDA_EXPRESSION_PARAMS_H
#define BESRA_CUDA_EXPRESSION_PARAMS_H

#include "base/divisor.h"
#include "graph/instruction.h"

#define BESRA_EXPRESSION_LANES(X) X(8) X(2) X(1)
enum { BESRA_EXPRESSION_BLOCK = 64 };

/* Axes are fastest first, and that one is counted in runs. */
typedef struct {
    void *data;
    int16_t type, slot;
    int32_t strides[BESRA_EXPRESSION_RANK];
} besra_expression_operand;

typedef struct {
    besra_divisor dims[BESRA_EXPRESSION_RANK - 1];
    int32_t item_count, rehearses;
    int32_t input_count, constant_count;     /* The constants are the first inputs. */
    int32_t instruction_count, number_count; /* The numbers are the first instructions. */
    int32_t output_count;
    uint8_t instruction_slots[BESRA_MOST_INSTRUCTIONS];
    besra_expression_operand inputs[BESRA_MOST_EXPRESSION_INPUTS],
        outputs[BESRA_MOST_EXPRESSION_OUTPUTS];
    besra_instruction
        instructions[BESRA_MOST_INSTRUCTIONS]; /* Without the inputs. Their operands are slots. */
} besra_expression_params;

#endif
