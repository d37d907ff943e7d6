/* Each model is a roofline: the time of the resource that limits a kernel, plus its fixed costs.
 * The constants describe an H100. A model only ranks the kernels of one family for one layer.
 *
 * bench/fit_costs.py fits the constants to the times that bench/kernel_sweep.c measures. It
 * compiles this file alone, with FITTED empty so that it can vary them. */
#include "cuda/ops/cost_models.h"

#include <math.h>

#ifndef FITTED
#define FITTED static const
#endif

/* The cube root of a sum of cubes is a soft maximum: resources with like times overlap in part. */
static double cube(double x) { return x * x * x; }

enum { WGMMA_M = 64, WGMMA_K_BYTES = 32, NARROW_TILE_FILTERS = 32, WIDE_TILE_FILTERS = 128 };
#define MAP_BYTES_IN_L2 30e6 /* Of the H100's 50 MB. */

FITTED double WGMMA_CLOCK_US = 0.000443;
/* A narrow wgmma is bound by reading its operands from shared memory. */
FITTED double WGMMA_OPERAND_CLOCKS = 18.9;
FITTED double WGMMA_OPERAND_CLOCKS_PER_FILTER = 0.295;

static double wgmma_multiply_us(const besra_conv_work *work) {
    double instructions =
        work->slices * work->slice_bytes / WGMMA_K_BYTES * work->tile_pixels / WGMMA_M;
    double tensor_core_clocks = work->tile_filters / 2;
    double operand_clocks =
        WGMMA_OPERAND_CLOCKS + WGMMA_OPERAND_CLOCKS_PER_FILTER * work->tile_filters;
    return WGMMA_CLOCK_US * instructions * fmax(tensor_core_clocks, operand_clocks);
}

FITTED double WGMMA_L2_BYTES_PER_US = 159000; /* To one SM. */
FITTED double WGMMA_TMA_PIXEL_US = 0.000518;
/* A load's latency, which only as many stages as the pipeline has can hide. */
FITTED double WGMMA_STREAMED_LATENCY_US = 0.578;
FITTED double WGMMA_RESIDENT_LATENCY_US = 0.8;

static double wgmma_load_us(const besra_conv_work *work) {
    double bandwidth_us = work->loaded_bytes / WGMMA_L2_BYTES_PER_US +
                          WGMMA_TMA_PIXEL_US * work->loads * work->load_pixels;
    double latency_us = 0;
    if (!work->has_resident_weights)
        latency_us = WGMMA_STREAMED_LATENCY_US * work->loaded_bytes /
                     (work->shared_bytes * work->blocks_per_sm);
    else if (work->waves > 2)
        latency_us =
            WGMMA_RESIDENT_LATENCY_US * work->loads / (work->pixel_stages * work->blocks_per_sm);
    return fmax(bandwidth_us, latency_us);
}

FITTED double WGMMA_MAP_BYTES_PER_US_IN_L2 = 4.4e6;
FITTED double WGMMA_MAP_BYTES_PER_US = 3.43e6;
FITTED double WGMMA_WEIGHT_BYTES_PER_US = 1.97e6;
/* Blocks that each take a narrow part of a residual's pixels read it slowly. */
FITTED double WGMMA_SCATTERED_RESIDUAL_RATIO = 1.2;

static double wgmma_memory_us(const besra_conv_work *work) {
    double map_bytes = work->map_bytes;
    if (work->residual_channels > work->tile_filters && work->tile_filters < WIDE_TILE_FILTERS)
        map_bytes *= WGMMA_SCATTERED_RESIDUAL_RATIO;
    double bytes_per_us =
        work->map_bytes > MAP_BYTES_IN_L2 ? WGMMA_MAP_BYTES_PER_US : WGMMA_MAP_BYTES_PER_US_IN_L2;
    return map_bytes / bytes_per_us + work->weight_bytes / WGMMA_WEIGHT_BYTES_PER_US;
}

/* For each output of the epilogue: what it takes of the SM, and how long it holds its thread. */
FITTED double WGMMA_OUTPUT_US = 37.2e-6;
FITTED double WGMMA_EXPONENTIAL_US = 22e-6;
FITTED double WGMMA_THREAD_EXPONENTIAL_US = 0.0116;
FITTED double WGMMA_THREAD_RESIDUAL_US = 0.00876;
/* For a consumer that has the SM to itself. */
FITTED double WGMMA_TILE_START_US = 0.403;
FITTED double WGMMA_ISSUE_SLICE_US = 0.0754;
FITTED double WGMMA_ISSUE_LOAD_US = 0.0652;
FITTED double WGMMA_EXPOSED_LOAD_SHARE = 0.846;
/* Once for the kernel. */
FITTED double WGMMA_LAUNCH_US = 1.35;
FITTED double WGMMA_LATE_START_US = 0.609;
FITTED double WGMMA_SHARED_SM_US = 0.423;
FITTED double WGMMA_NARROW_TILE_US = 0.4; /* Set from whole networks' times. */
FITTED double WGMMA_SPLIT_K_US = 0.433;
FITTED double WGMMA_SPLIT_K_OUTPUT_US = 0.000105;

double besra_wgmma_time(const besra_conv_work *work) {
    /* What one tile takes of the SM's tensor cores, its path from L2, and its other units. */
    double tile_outputs = work->tile_pixels * work->tile_filters;
    double block_outputs = tile_outputs / work->split_k;
    double multiply_us = wgmma_multiply_us(work);
    double load_us = wgmma_load_us(work);
    double epilogue_us =
        block_outputs * (WGMMA_OUTPUT_US + WGMMA_EXPONENTIAL_US * work->has_exponential);

    /* A consumer makes its tiles one after another, however idle the rest of the SM is. */
    double issue_us = WGMMA_ISSUE_SLICE_US * work->slices + WGMMA_ISSUE_LOAD_US * work->loads;
    double main_loop_us = fmax(fmax(multiply_us, issue_us), WGMMA_EXPOSED_LOAD_SHARE * load_us);
    double thread_output_us = WGMMA_THREAD_EXPONENTIAL_US * work->has_exponential +
                              WGMMA_THREAD_RESIDUAL_US * (work->residual_channels > 0);
    double thread_epilogue_us = block_outputs / work->tile_threads * thread_output_us;
    double tile_us = WGMMA_TILE_START_US + main_loop_us + fmax(epilogue_us, thread_epilogue_us);
    double consumer_us = ceil(work->waves / (work->consumers * work->blocks_per_sm)) * tile_us;

    double slowest_us =
        cbrt(cube(work->waves * multiply_us) + cube(work->waves * load_us) +
             cube(work->waves * epilogue_us) + cube(consumer_us) + cube(wgmma_memory_us(work)));
    double fixed_us = WGMMA_LAUNCH_US;
    if (work->starts_late) fixed_us += WGMMA_LATE_START_US;
    if (work->blocks_per_sm > 1) fixed_us += WGMMA_SHARED_SM_US;
    if (work->tile_filters == NARROW_TILE_FILTERS) fixed_us += WGMMA_NARROW_TILE_US;
    if (work->split_k > 1) fixed_us += WGMMA_SPLIT_K_US + WGMMA_SPLIT_K_OUTPUT_US * tile_outputs;
    return fixed_us + slowest_us;
}

/* What a block takes of its SM: for each slice, and then for each output. */
FITTED double MMA_LOAD_ROW_US = 0.00106;
FITTED double MMA_MULTIPLY_US = 6.29e-6;
FITTED double MMA_OUTPUT_US = 136e-6;
FITTED double MMA_EXPONENTIAL_US = 16.2e-6;
FITTED double MMA_PARTIAL_SUM_US = 138e-6;
/* For a block that has the SM to itself. */
FITTED double MMA_BLOCK_START_US = 1.29;
FITTED double MMA_LINE_START_US = 0.209;
FITTED double MMA_SLICE_US = 0.264;
FITTED double MMA_THREAD_MULTIPLY_US = 0.0014;
FITTED double MMA_THREAD_OUTPUT_US = 0.015;
/* Once for the kernel. */
FITTED double MMA_MAP_BYTES_PER_US = 5.76e6;
FITTED double MMA_LAUNCH_THREAD_US = 0.00255;
FITTED double MMA_WARPS_SPLIT_K_GAIN_US = 0.941;
FITTED double MMA_SPLIT_K_US = 2.88;
FITTED double MMA_THREAD_PARTIAL_SUM_US = 0.00897;

double besra_mma_time(const besra_conv_work *work) {
    double tile_outputs = work->tile_pixels * work->tile_filters;
    double thread_outputs = tile_outputs / work->tile_threads;

    double loaded_rows = work->tile_pixels / work->line_taps + work->tile_filters;
    double slice_us = MMA_LOAD_ROW_US * loaded_rows + MMA_MULTIPLY_US * tile_outputs;
    double output_us = (MMA_OUTPUT_US + MMA_EXPONENTIAL_US * work->has_exponential) / work->split_k;
    if (work->split_k > 1) output_us += MMA_PARTIAL_SUM_US;
    double throughput_us = work->waves * (work->slices * slice_us + tile_outputs * output_us);

    double block_us = MMA_BLOCK_START_US;
    if (work->line_taps > 1) block_us += MMA_LINE_START_US;
    block_us += work->slices * (MMA_SLICE_US + MMA_THREAD_MULTIPLY_US * thread_outputs);
    block_us += MMA_THREAD_OUTPUT_US * thread_outputs * (1 + work->has_exponential) / work->split_k;
    double latency_us = ceil(work->waves / work->blocks_per_sm) * block_us;

    double memory_us = work->map_bytes / MMA_MAP_BYTES_PER_US;
    double fixed_us = MMA_LAUNCH_THREAD_US * work->tile_threads;
    if (work->warps_split_k) fixed_us -= MMA_WARPS_SPLIT_K_GAIN_US;
    if (work->split_k > 1)
        fixed_us += MMA_SPLIT_K_US + MMA_THREAD_PARTIAL_SUM_US * work->split_k * thread_outputs;
    return fixed_us + cbrt(cube(throughput_us) + cube(latency_us) + cube(memory_us));
}

/* These are set by hand: in a sweep on an H200, they chose better than fitted ones.
 * What a block takes of its SM: for each slice, and then for each output. */
FITTED double SIMT_MULTIPLY_US = 78e-6;
FITTED double SIMT_LOAD_ROW_US = 0.0004;
FITTED double SIMT_OUTPUT_US = 150e-6;
FITTED double SIMT_PARTIAL_SUM_US = 100e-6;
/* Blocks that start early fill the SMs that the kernel ahead leaves first, and so lie unevenly. */
FITTED double SIMT_CROWDING_SHARE = 0.6;
/* For a block that has the SM to itself. */
FITTED double SIMT_BLOCK_START_US = 1.5;
FITTED double SIMT_SLICE_LATENCY_US = 0.2;
FITTED double SIMT_THREAD_MULTIPLY_US = 0.01;
/* Once for the kernel. */
FITTED double SIMT_LAUNCH_US = 1;
FITTED double SIMT_SPLIT_K_US = 2;
FITTED double SIMT_THREAD_PARTIAL_SUM_US = 0.008;

double besra_simt_time(const besra_conv_work *work) {
    double tile_outputs = work->tile_pixels * work->tile_filters;
    double thread_outputs = tile_outputs / work->tile_threads;

    double slice_us = SIMT_MULTIPLY_US * tile_outputs +
                      SIMT_LOAD_ROW_US * (work->tile_pixels + work->tile_filters);
    double output_us = SIMT_OUTPUT_US / work->split_k;
    if (work->split_k > 1) output_us += SIMT_PARTIAL_SUM_US;
    double rounds = ceil(work->waves / work->blocks_per_sm);
    double blocks = work->waves;
    if (blocks > 1 && !work->starts_late)
        blocks += SIMT_CROWDING_SHARE * (rounds * work->blocks_per_sm - blocks);
    double throughput_us = blocks * (work->slices * slice_us + tile_outputs * output_us);

    double block_us = SIMT_BLOCK_START_US;
    block_us += work->slices * (SIMT_SLICE_LATENCY_US + SIMT_THREAD_MULTIPLY_US * thread_outputs);
    double latency_us = rounds * block_us;

    double fixed_us = SIMT_LAUNCH_US;
    if (work->split_k > 1)
        fixed_us += SIMT_SPLIT_K_US + SIMT_THREAD_PARTIAL_SUM_US * work->split_k * thread_outputs;
    return fixed_us + cbrt(cube(throughput_us) + cube(latency_us));
}
