#include "cuda/launch.h"

void besra_cuda_cover(besra_cuda_launch *launch, int64_t items) {
    launch->grid_x = besra_ceil_div(items, BESRA_CUDA_BLOCK);
    launch->threads = BESRA_CUDA_BLOCK;
}

static besra_status enqueue(const besra_cuda_launch *launch, bool starts_early, CUstream stream,
                            besra_error *error) {
    void *arguments[] = {(void *)&launch->params};
    unsigned x = (unsigned)launch->grid_x, y = (unsigned)BESRA_MAX(launch->grid_y, 1);
    unsigned threads = (unsigned)launch->threads, shared = (unsigned)launch->shared_bytes;
    BESRA_TRY(besra_cuda_status(launch->refusal, "cuTensorMapEncode", error));
#if CUDA_VERSION >= 12030
    CUlaunchAttribute attributes[2];
    CUlaunchConfig config = {x, y, 1, threads, 1, 1, shared, stream, attributes, 0};
    if (starts_early)
        attributes[config.numAttrs++] =
            (CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                .value.programmaticStreamSerializationAllowed = 1};
    if (launch->is_cluster)
        attributes[config.numAttrs++] = (CUlaunchAttribute){
            .id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, .value.clusterDim = {1, y, 1}};
    if (config.numAttrs)
        return BESRA_CUDA(error, cuLaunchKernelEx, &config, launch->function, arguments, NULL);
#endif
    (void)starts_early;
    return BESRA_CUDA(error, cuLaunchKernel, launch->function, x, y, 1, threads, 1, 1, shared,
                      stream, arguments, NULL);
}

besra_status besra_cuda_enqueue(const besra_cuda_device *device, const besra_cuda_launch *launches,
                                int count, CUstream stream, besra_error *error) {
    bool follows_ours = false;
    for (int i = 0; i < count; i++) {
        if (!launches[i].grid_x) continue;
        BESRA_TRY(enqueue(&launches[i], follows_ours && device->overlaps_launches, stream, error));
        follows_ours = true;
    }
    return BESRA_OK;
}

besra_status besra_cuda_queue_create(besra_cuda_queue *queue, besra_error *error) {
    *queue = (besra_cuda_queue){0};
    BESRA_CUDA_TRY(error, cuStreamCreate, &queue->stream, CU_STREAM_NON_BLOCKING);
    BESRA_CUDA_TRY(error, cuEventCreate, &queue->start, CU_EVENT_DEFAULT);
    return BESRA_CUDA(error, cuEventCreate, &queue->end, CU_EVENT_DEFAULT);
}

void besra_cuda_queue_release(besra_cuda_queue *queue) {
    if (queue->stream) {
        besra_driver.cuStreamSynchronize(queue->stream);
        besra_driver.cuStreamDestroy(queue->stream);
    }
    if (queue->start) besra_driver.cuEventDestroy(queue->start);
    if (queue->end) besra_driver.cuEventDestroy(queue->end);
    *queue = (besra_cuda_queue){0};
}

besra_status besra_cuda_queue_follow(const besra_cuda_queue *queue, CUstream other,
                                     besra_error *error) {
    BESRA_CUDA_TRY(error, cuEventRecord, queue->start, other);
    return BESRA_CUDA(error, cuStreamWaitEvent, queue->stream, queue->start, 0);
}

besra_status besra_cuda_queue_replay(const besra_cuda_queue *queue, CUgraphExec graph,
                                     besra_error *error) {
    BESRA_CUDA_TRY(error, cuEventRecord, queue->start, queue->stream);
    BESRA_CUDA_TRY(error, cuGraphLaunch, graph, queue->stream);
    return BESRA_CUDA(error, cuEventRecord, queue->end, queue->stream);
}

besra_status besra_cuda_queue_finish(const besra_cuda_queue *queue, double *milliseconds,
                                     besra_error *error) {
    float elapsed;
    BESRA_CUDA_TRY(error, cuEventSynchronize, queue->end);
    BESRA_CUDA_TRY(error, cuEventElapsedTime, &elapsed, queue->start, queue->end);
    *milliseconds = elapsed;
    return BESRA_OK;
}
