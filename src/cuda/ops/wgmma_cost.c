/* How long a wgmma kernel takes, in microseconds. The constants are fitted to bench/kernel_sweep on
 * an H100, so that the cheapest kernel is within a few percent of the fastest. */
#include "cuda/ops/wgmma.h"

#if CUDA_VERSION >= 12030
static double cube(double x) { return x * x * x; }

double besra_wgmma_cost(const besra_cuda_step *step) {
    besra_cuda_launch launch;
    besra_wgmma_arrange(step, &(besra_cuda_workspace){0}, &launch);
    const besra_wgmma_params *p = &launch.params.wgmma;
    besra_cuda_tile tile = step->kernel->tile;
    double processors = step->device->processors, splits = step->splits;
    double waves = ceil(p->tile_count * splits / processors);
    double sharers = ceil((double)launch.grid_x * splits / processors);
    double loads = p->loads_per_split, slices = loads * p->taps_per_load;
    double area = tile.pixels * tile.filters, curved = besra_cuda_has_exponential(&p->conv);

    /* What one tile asks of the tensor cores, of the way from L2, and of the SM's other units. */
    double products = slices * p->row_bytes / 32 * tile.pixels / 64;
    double tensor = 0.000443 * products * fmax(tile.filters / 2.0, 18.9 + 0.295 * tile.filters);
    double weight_share = p->keeps_weights ? ceil(p->tile_count / (double)launch.grid_x) : 1;
    double bytes =
        loads * p->pixel_load_bytes + slices * tile.filters * p->row_bytes / weight_share;
    double fetch = bytes / 159000 + 0.000518 * loads * p->box_width * p->box_height;
    if (!p->keeps_weights)
        fetch = fmax(fetch, 0.578 * bytes / (launch.shared_bytes * sharers));
    else if (waves > 2)
        fetch = fmax(fetch, 0.8 * loads / (p->pixel_stages * sharers));
    double finish = area / splits * (37.2e-6 + 22e-6 * curved);

    /* How long a team takes over a tile when nothing else is in its way. */
    int team_threads = tile.threads / 128 / tile.teams * 128;
    if (tile.blocks == 1 && tile.teams == 1) team_threads -= 128;
    double thread_finish =
        area / splits / team_threads * (0.0116 * curved + 0.00876 * (p->conv.residual.c != 0));
    double turn = 0.403 + fmax(fmax(tensor, 0.0754 * slices + 0.0652 * loads), 0.846 * fetch) +
                  fmax(finish, thread_finish);

    double maps = besra_cuda_map_bytes(&p->conv);
    double weights =
        2.0 * p->conv.channels * p->conv.filters * p->conv.window.y.size * p->conv.window.x.size;
    /* Blocks that each take a narrow part of a residual's pixels read it slowly. */
    double scatter = p->conv.residual.c > tile.filters && tile.filters < 128 ? 1.2 : 1;
    double memory = scatter * maps / (maps > 30e6 ? 3.43e6 : 4.4e6) + weights / 1.97e6;
    double slowest = cbrt(cube(waves * tensor) + cube(waves * fetch) + cube(waves * finish) +
                          cube(ceil(waves / (tile.teams * sharers)) * turn) + cube(memory));
    bool starts_late =
        tile.blocks == 1 || 2 * launch.shared_bytes > step->device->processor_shared_bytes;
    return 1.35 + 0.609 * starts_late + 0.423 * (sharers > 1) +
           (splits > 1) * (0.718 + 0.00022 * area) + slowest;
}
#endif
