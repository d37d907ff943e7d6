/* The layers that a cfg may have, and the graph of a whole cfg. */
#ifndef BESRA_IMPORT_DARKNET_NETWORK_H
#define BESRA_IMPORT_DARKNET_NETWORK_H

#include "import/darknet/builder.h"

typedef struct {
    const char *name, *alias;
    besra_status (*build)(besra_darknet_builder *builder);
    const char *keys;    /* Those that it reads, between spaces. */
    const char *refused; /* Those that select another computation unless they are 0. */
} besra_darknet_layer;

/* NULL for a section that Besra does not compute. */
const besra_darknet_layer *besra_darknet_layer_for(const char *section_name);

besra_status besra_darknet_build(const besra_model *model, besra_darknet_builder *builder,
                                 besra_binding binding);

#endif
