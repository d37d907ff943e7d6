/* Activations that exporters write as several ops. */
#ifndef BESRA_PASSES_SPELLED_ACTIVATIONS_H
#define BESRA_PASSES_SPELLED_ACTIVATIONS_H

#include "graph/ops.h"

/* The input of the activation that this value is, spelled out; or NULL. */
besra_value *besra_find_activation(const besra_value *value, besra_activation *f);

#endif
