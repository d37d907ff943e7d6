/* Greedy and soft NMS over keys, on the host. */
#ifndef BESRA_POST_SUPPRESS_H
#define BESRA_POST_SUPPRESS_H

#include "post/nms.h"

/* From an image's keys and key_count to its kept, kept_count and truncated. */
void besra_host_suppress(const besra_nms_job *job, int image);

#endif
