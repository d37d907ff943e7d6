/* What a compiled network tells about itself. */
#ifndef BESRA_ENGINE_INSPECT_H
#define BESRA_ENGINE_INSPECT_H

#include "engine/network.h"

/* A network that detects shows only the nodes which that takes. */
int besra_network_layer_count(const besra_network *network);
besra_engine_info besra_network_info(const besra_network *network);
besra_layer_info besra_network_layer_info(const besra_network *network, int index);
besra_tensor_info besra_port_info(besra_port_list list, int index);

#endif
