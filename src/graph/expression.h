/* An expression: element-wise ops over one shape, whose intermediate results are never stored. */
#ifndef BESRA_GRAPH_EXPRESSION_H
#define BESRA_GRAPH_EXPRESSION_H

#include "graph/instruction.h"
#include "graph/ops.h"

/* Its inputs have its rank, and are broadcast. It is the one op with more than one output, all of
 * its shape. Its attributes are a besra_expression. */
extern const besra_op besra_op_expression;

typedef struct {
    besra_shape shape;
    int32_t node_count; /* That it stands for. */
    int32_t instruction_count;
    besra_instruction instructions[BESRA_MOST_INSTRUCTIONS];
    uint8_t results[BESRA_MOST_EXPRESSION_OUTPUTS]; /* The instruction of each output. */
} besra_expression;

#endif
