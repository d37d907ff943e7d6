/* The one argument of the kernels that interpret an expression. */
#ifndef BESRA_CUDA_EXPRESSION_PARAMS_H
#define BESRA_CUDA_EXPRESSION_PARAMS_H

#include "base/divisor.h"
#include "graph/instruction.h"

#define BESRA_EXPRESSION_LANES(X) X(4) X(2) X(1)
enum { BESRA_EXPRESSION_BLOCK = 64, BESRA_EXPRESSION_STATIC_BYTES = 2048 /* Of shared memory. */ };

/* Axes are fastest first, and that one is counted in runs. */
typedef struct {
    void *data;
    int16_t element_bytes, slot; /* Of a bool, an FP16 or an FP32. */
    int32_t strides[BESRA_EXPRESSION_RANK];
} besra_expression_operand;

/* Its operands are slots. A number is in `a`. */
typedef struct {
    uint8_t kind, operands[3];
    uint16_t slot, activation;
    float a, b;
} besra_expression_instruction;

typedef struct {
    besra_divisor dims[BESRA_EXPRESSION_RANK - 1];
    int32_t item_count, input_count;
    int32_t instruction_count, number_count; /* The numbers are the first instructions. */
    int32_t output_count;
    besra_expression_operand inputs[BESRA_MOST_EXPRESSION_INPUTS],
        outputs[BESRA_MOST_EXPRESSION_OUTPUTS];
    besra_expression_instruction
        instructions[BESRA_MOST_INSTRUCTIONS + 1]; /* Without the inputs. One is read ahead. */
} besra_expression_params;

#endif
