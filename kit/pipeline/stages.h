/* What the pipeline's threads run. Each ends with the inputs, or when the job stops. */
#ifndef KIT_PIPELINE_STAGES_H
#define KIT_PIPELINE_STAGES_H

void *pipeline_feed(void *ring);
void *pipeline_decode(void *ring);
void *pipeline_decode_on_gpu(void *worker);
void *pipeline_detect(void *worker);

#endif
