#ifndef BESRA_BASE_CLOCK_H
#define BESRA_BASE_CLOCK_H

#include <time.h>

/* Milliseconds since some fixed moment. */
static inline double besra_clock_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

static inline double besra_clock_seconds(void) { return besra_clock_ms() * 1e-3; }

#endif
