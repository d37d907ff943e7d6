/* One instruction of an expression. Shared by the CPU and the GPU. */
#ifndef BESRA_GRAPH_INSTRUCTION_H
#define BESRA_GRAPH_INSTRUCTION_H

#include "graph/activation.h"
#include "graph/element.h"

/* An instruction is a binary op of its first two operands, or one of these. */
enum {
    BESRA_INSTRUCTION_INPUT = BESRA_BINARY_COUNT, /* Its first operand is the number of an input. */
    BESRA_INSTRUCTION_NUMBER,
    BESRA_INSTRUCTION_COPY,
    BESRA_INSTRUCTION_SELECT /* A condition, the value if it holds, the value if not. */
};

typedef struct {
    uint8_t kind, operands[3]; /* Earlier instructions. */
    float number;
    besra_activation activation; /* Of its result. */
} besra_instruction;

enum {
    BESRA_MOST_INSTRUCTIONS = 56,
    BESRA_MOST_EXPRESSION_INPUTS = 12,
    BESRA_MOST_EXPRESSION_OUTPUTS = 12,
    BESRA_EXPRESSION_RANK = 5
};

#endif
