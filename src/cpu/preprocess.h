#ifndef BESRA_CPU_PREPROCESS_H
#define BESRA_CPU_PREPROCESS_H

#include "base/threads.h"
#include "graph/tensor.h"
#include "post/frame.h"

/* Fills the network's input from one frame for each of its images. */
void besra_cpu_preprocess(besra_threads *threads, const besra_frame_job *frames,
                          const besra_normaliser *normaliser, besra_map input);

#endif
