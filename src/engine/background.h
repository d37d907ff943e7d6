/* One thread that runs tasks in their order, while its owner goes on. */
#ifndef BESRA_ENGINE_BACKGROUND_H
#define BESRA_ENGINE_BACKGROUND_H

#include <stdbool.h>

#include "base/error.h"

typedef struct besra_background besra_background;
typedef void besra_background_task(void *argument);

/* At most `capacity` tasks may be unfinished. */
besra_status besra_background_start(besra_background_task *run, int capacity,
                                    besra_background **out, besra_error *error);
void besra_background_stop(besra_background *background); /* After its tasks. NULL is allowed. */
void besra_background_add(besra_background *background, void *argument);
/* Whether all tasks have finished but for the latest so many. */
bool besra_background_is_done(besra_background *background, int spared);
void besra_background_wait(besra_background *background, int spared); /* NULL is allowed. */

#endif
