/* Memory and the steps of post.h on a GPU. */
#include <stdlib.h>

#include "cuda/oriented.h"
#include "cuda/state.h"

// clang-format off
#define POST_KERNELS(X) \
    X(steps, decode) X(steps, mark_rows) X(steps, place_rows) X(steps, clear_tallies) \
    X(steps, select_f32) X(steps, select_f16) X(steps, select_best) \
    X(nms, cut_classes) X(nms, nms_to_arrays) X(nms, nms_to_long_arrays) X(nms, write_onnx_rows) \
    X(oriented, list_oriented) X(oriented, drop_oriented)
// clang-format on

/* Kernels are found when it is opened, so that calls change nothing and can be captured. */
typedef struct {
    besra_cuda_device device;
#define FIELD(module, name) CUfunction name;
    POST_KERNELS(FIELD)
} post_device;

enum { MOST_DECODE_BLOCKS = 1 << 20 };

/* The launches of NMS. */
enum { CLEAR, SELECT, CUT, LIST_ORIENTED, DROP_ORIENTED, WALK, ONNX_ROWS, NMS_LAUNCH_COUNT };

static besra_status find_kernels(post_device *post, besra_error *error) {
#define FIND(module, name)                                                                         \
    BESRA_TRY(besra_cuda_function(&post->device, BESRA_MODULE_##module, #name, &post->name, error));
    POST_KERNELS(FIND)
    return BESRA_OK;
}

static void gpu_close(void *device) {
    besra_cuda_device_close(device);
    free(device);
}

static besra_status gpu_open(int index, bool with_kernels, void **device, besra_error *error) {
    post_device *post = calloc(1, sizeof *post);
    if (!post) return BESRA_OUT_OF_MEMORY(error);
    besra_status status = besra_cuda_device_open(&post->device, index, with_kernels, error);
    if (status == BESRA_OK && with_kernels)
        status = BESRA_CUDA_WITHIN(&post->device, error, find_kernels(post, error));
    if (status == BESRA_OK)
        *device = post;
    else
        gpu_close(post);
    return status;
}

static besra_status gpu_allocate(void *device, besra_memory memory, size_t size,
                                 const char *purpose, void **out, besra_error *error) {
    return BESRA_CUDA_WITHIN(device, error, besra_cuda_allocate(memory, size, purpose, out, error));
}

static void gpu_release(void *device, besra_memory memory, void *data) {
    if (besra_cuda_enter(device, NULL) != BESRA_OK) return;
    besra_cuda_release(memory, data);
    besra_cuda_leave(BESRA_OK);
}

static besra_status gpu_copy(void *device, void *to, const void *from, size_t size,
                             besra_error *error) {
    return BESRA_CUDA_WITHIN(device, error, besra_cuda_copy_and_wait(to, from, size, NULL, error));
}

static besra_status gpu_check(void *device, const void *data, size_t size, besra_error *error) {
    return BESRA_CUDA_WITHIN(device, error, besra_cuda_check_memory(device, data, size, error));
}

static besra_status gpu_decode(void *device, const besra_decode_job *job, void *stream,
                               besra_error *error) {
    besra_cuda_launch launch = {((const post_device *)device)->decode, .params.decode = *job};
    besra_cuda_cover(&launch, job->item_count);
    launch.grid_x = BESRA_MIN(launch.grid_x, MOST_DECODE_BLOCKS);
    return BESRA_CUDA_WITHIN(device, error, besra_cuda_enqueue(device, &launch, 1, stream, error));
}

static besra_status gpu_compact(void *device, const besra_compact_job *job, int batch, void *stream,
                                besra_error *error) {
    const post_device *post = device;
    int64_t blocks = besra_ceil_div(job->row_count, BESRA_COMPACT_BLOCK);
    besra_cuda_launch launches[] = {
        {post->mark_rows, blocks, batch, BESRA_COMPACT_BLOCK, .params.compact = *job},
        {post->place_rows, BESRA_MAX(blocks, 1), batch, BESRA_COMPACT_BLOCK,
         .params.compact = *job},
    };
    return BESRA_CUDA_WITHIN(device, error, besra_cuda_enqueue(device, launches, 2, stream, error));
}

/* Launches that the call does not need have an empty grid. */
static void plan_nms(const post_device *post, const besra_nms_call *call,
                     besra_cuda_launch *launches) {
    const besra_nms_job *job = &call->job;
    int batch = call->batch;
    launches[CLEAR] = (besra_cuda_launch){post->clear_tallies};
    besra_cuda_cover(&launches[CLEAR], batch);
    /* One piece more, for scores that do not start on one. */
    int64_t scores = (int64_t)job->box_count * job->class_count + 7;
    launches[SELECT] = (besra_cuda_launch){
        job->type == BESRA_F16 ? post->select_f16 : post->select_f32,
        besra_ceil_div(scores, BESRA_SELECT_PER_BLOCK), batch, BESRA_CUDA_BLOCK};
    if (call->source.best_class) {
        launches[SELECT].function = post->select_best;
        besra_cuda_cover(&launches[SELECT],
                         (int64_t)job->box_count * (call->source.by_class ? 1 : 32));
    }
    launches[CUT] = (besra_cuda_launch){
        post->cut_classes, job->top_k_per_class < job->key_capacity ? job->class_count : 0, batch,
        BESRA_NMS_BLOCK};
    launches[WALK] = (besra_cuda_launch){.function = job->index_heads ? post->nms_to_long_arrays
                                                                      : post->nms_to_arrays,
                                         .grid_x = batch,
                                         .threads = BESRA_NMS_BLOCK};
    launches[ONNX_ROWS] = (besra_cuda_launch){
        post->write_onnx_rows, call->sink.onnx_rows ? batch : 0, 1, BESRA_CUDA_BLOCK};
    launches[LIST_ORIENTED] = launches[DROP_ORIENTED] = (besra_cuda_launch){0};
    for (int i = 0; i < NMS_LAUNCH_COUNT; i++)
        launches[i].params.nms = (besra_nms_params){*job, call->source, call->sink, batch};
    if (!job->oriented) return;
    besra_oriented_launches oriented =
        besra_cuda_plan_oriented(&post->device, &launches[WALK].params.nms.job, NULL, batch);
    oriented.list.function = post->list_oriented;
    oriented.drop.function = post->drop_oriented;
    launches[LIST_ORIENTED] = oriented.list;
    launches[DROP_ORIENTED] = oriented.drop;
}

static besra_status gpu_nms(void *device, const besra_nms_call *call, void *stream,
                            besra_error *error) {
    besra_cuda_launch launches[NMS_LAUNCH_COUNT];
    plan_nms(device, call, launches);
    return BESRA_CUDA_WITHIN(device, error,
                             besra_cuda_enqueue(device, launches, NMS_LAUNCH_COUNT, stream, error));
}

static besra_status time_nms(const post_device *post, const besra_nms_call *call, double *times,
                             size_t count, besra_error *error) {
    besra_cuda_launch launches[NMS_LAUNCH_COUNT];
    plan_nms(post, call, launches);
    besra_cuda_queue queue;
    besra_status status = besra_cuda_queue_create(&queue, error);
    if (status == BESRA_OK) status = besra_cuda_queue_follow(&queue, NULL, error);
    if (status == BESRA_OK)
        status =
            besra_cuda_time(&post->device, &queue, launches, NMS_LAUNCH_COUNT, times, count, error);
    besra_cuda_queue_release(&queue);
    return status;
}

static besra_status gpu_time_nms(void *device, const besra_nms_call *call, double *times,
                                 size_t count, besra_error *error) {
    return BESRA_CUDA_WITHIN(device, error, time_nms(device, call, times, count, error));
}

const besra_services besra_cuda_services = {
    .open = gpu_open,
    .close = gpu_close,
    .allocate = gpu_allocate,
    .release = gpu_release,
    .copy = gpu_copy,
    .check = gpu_check,
    .decode = gpu_decode,
    .compact = gpu_compact,
    .nms = gpu_nms,
    .time_nms = gpu_time_nms,
};
