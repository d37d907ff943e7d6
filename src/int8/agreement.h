/* How alike two engines' detections are. */
#ifndef BESRA_INT8_AGREEMENT_H
#define BESRA_INT8_AGREEMENT_H

#include <besra/besra.h>

enum { BESRA_MOST_COMPARED = 300 }; /* Detections of a picture. */

typedef struct {
    double shared, total;
} besra_agreement;

typedef struct {
    const besra_detection *items; /* Best first. */
    size_t count;
} besra_detection_list;

/* Boxes under the floor count only as the partners of others, so that crossing it costs nothing. */
void besra_agreement_add(besra_agreement *agreement, besra_detection_list expected,
                         besra_detection_list found, float floor);

static inline double besra_agreement_share(besra_agreement agreement) {
    return agreement.total > 0 ? agreement.shared / agreement.total : 0;
}

#endif
