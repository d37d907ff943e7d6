/* Where, inside the network, two engines part. */
#ifndef CLI_COMPARE_LAYERS_H
#define CLI_COMPARE_LAYERS_H

#include "cli/load.h"
#include "media/image.h"

typedef struct {
    size_t compared;
    besra_layer_info first; /* That diverges; its name is NULL if none does. */
    double first_error;     /* Infinite where one side overflowed. */
    besra_layer_info worst; /* Of the layers before it. */
    double worst_error;
} compare_layer_findings;

/* Gives both sides the same input, made from the picture, and goes through the tested side's layers
 * until one's |tested - reference| / |reference| is over the tolerance. Returns an exit status. */
int compare_layers(const cli_detector *tested, const cli_detector *reference,
                   const media_image *picture, double tolerance, compare_layer_findings *findings);

#endif
