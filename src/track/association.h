/* Which box belongs to which track. */
#ifndef BESRA_TRACK_ASSOCIATION_H
#define BESRA_TRACK_ASSOCIATION_H

#include "track/state.h"

/* A sighting with more overlap than this is taken for a second box on one object. */
#define BESRA_DUPLICATE_OVERLAP 0.5f

/* Fills the tracker's sightings, and pairs its rows and columns. The tracks have been predicted. */
besra_status besra_associate(besra_tracker *tracker, const besra_detection *detections,
                             size_t count, besra_error *error);

#endif
