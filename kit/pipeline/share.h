/* How pictures are shared between libjpeg and nvJPEG. nvJPEG's kernels take a tenth of a busy GPU,
 * so the CPU keeps the share that it can decode at the network's pace. The two may differ in a last
 * bit, and a job must give the same results twice, so nothing here depends on this run's timing. */
#ifndef KIT_PIPELINE_SHARE_H
#define KIT_PIPELINE_SHARE_H

#include <besra/besra.h>
#include <stdbool.h>

/* The engine's seconds for a frame in a full batch. It is measured once for a device and a network,
 * and then kept in the cache. Nothing may be in flight. */
double pipeline_engine_pace(besra_engine *engine, besra_results *results);

/* core_seconds is the time that all decoder threads together have for a picture. */
bool pipeline_suits_cpu(const char *path, size_t file_bytes, double core_seconds);

#endif
