/* The steps between MTCNN's networks. */
#include "cpu/post.h"

static void gather_task(const void *context, int64_t view, int worker) {
    (void)worker;
    const besra_cascade_job *job = context;
    int32_t cells = besra_cascade_cells_of_view(job);
    for (int32_t cell = 0; cell < cells; cell++)
        besra_cascade_gather(job, (int32_t)view * cells + cell);
}

void besra_cpu_cascade(besra_threads *threads, const besra_cascade_job *job) {
    if (job->step == BESRA_CASCADE_GATHER)
        besra_threads_run(threads, job->networks[job->stage].batch, gather_task, job);
    else
        besra_cascade_take_step(job, (besra_cascade_thread){.count = 1});
}
