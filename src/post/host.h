/* The NMS of post.h on the host, for the layers below the backends. */
#ifndef BESRA_POST_HOST_H
#define BESRA_POST_HOST_H

#include "post/nms_call.h"

void besra_host_nms_run(const besra_nms_call *call);
/* As besra_nms on the CPU. */
besra_status besra_host_nms(const besra_nms_options *options, const besra_nms_arrays *arrays,
                            besra_error *error);

#endif
