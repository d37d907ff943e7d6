/* What blurring must go on hiding, though no confirmed track of its class holds it. */
#ifndef BESRA_TRACK_TENTATIVE_H
#define BESRA_TRACK_TENTATIVE_H

#include "track/state.h"

/* At the start of a step. */
void besra_tentative_expire(besra_tracker *tracker);
/* A track that was missed before it was confirmed, where it was last seen. */
besra_status besra_tentative_keep_track(besra_tracker *tracker, const besra_track_state *track,
                                        besra_error *error);
/* The boxes that started no track, since they overlap stronger ones. */
besra_status besra_tentative_keep_duplicates(besra_tracker *tracker, besra_error *error);
/* At the end of a step, and for that step alone: the track where it is now, as each class that it
 * was lately reported as. */
besra_status besra_tentative_show_classes(besra_tracker *tracker, const besra_track_state *track,
                                          besra_error *error);

#endif
