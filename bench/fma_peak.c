/* Prints the GFLOP/s of independent FP32 multiply-adds on THREADS threads. Build it with
 * -O2 -march=native -ffp-contract=fast. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#if defined(__AVX512F__)
enum { BYTES = 64 };
#elif defined(__AVX__)
enum { BYTES = 32 };
#else
enum { BYTES = 16 };
#endif
enum { CHAINS = 12, STEPS = 30 * 1000 * 1000, MOST_THREADS = 1024 };
typedef float vec __attribute__((vector_size(BYTES)));

static void *multiply(void *result) {
    volatile float unknown = 0.5f;
    vec sums[CHAINS], factor = (vec){0} + unknown, total = {0};
    for (int i = 0; i < CHAINS; i++) sums[i] = factor + (float)i;
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 16
        for (int i = 0; i < CHAINS; i++) sums[i] = sums[i] * factor + factor;
    }
    for (int i = 0; i < CHAINS; i++) total += sums[i];
    for (size_t lane = 0; lane < BYTES / sizeof(float); lane++) *(float *)result += total[lane];
    return NULL;
}

static double seconds(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

int main(int argc, char **argv) {
    static pthread_t threads[MOST_THREADS];
    static float results[MOST_THREADS];
    long count = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (count < 1 || count > MOST_THREADS) return fputs("usage: fma_peak THREADS\n", stderr), 2;
    double start = seconds();
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, multiply, &results[i])) return 1;
    for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
    printf("%.1f\n",
           2e-9 * CHAINS * STEPS * BYTES / sizeof(float) * (double)count / (seconds() - start));
    return 0;
}
