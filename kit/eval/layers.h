/* Where, inside the network, two engines part. */
#ifndef KIT_EVAL_LAYERS_H
#define KIT_EVAL_LAYERS_H

#include <besra/kit/eval.h>
#include <besra/kit/picture.h>

/* Gives both sides the same input, made from the picture, and goes through the tested side's layers
 * until one is over findings->tolerance. Fills the fields of `findings` that concern layers. */
besra_status kit_compare_layers(const besra_comparison_options *sides, const besra_picture *picture,
                                besra_comparison_info *findings, besra_error *error);

#endif
