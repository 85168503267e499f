// Prints the host's float32 peak in GFLOP/s: independent multiply-adds on the widest vectors, in
// as many threads as the argument says.

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#if defined(__AVX512F__)
enum {
    LANES = 16,
    CHAINS = 24
};
#elif defined(__AVX__)
enum {
    LANES = 8,
    CHAINS = 12
};
#elif defined(__aarch64__)
enum {
    LANES = 4,
    CHAINS = 24
};
#else
enum {
    LANES = 4,
    CHAINS = 12
};
#endif

enum {
    STEPS = 1 << 16
};

static const double DURATION = 0.2;

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

typedef struct {
    pthread_t thread;
    double flops_per_second;
} worker;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void multiply_add(void) {
    // Being volatile, it keeps the compiler from merging the chains or dropping them.
    volatile vector opaque = (vector){0} + 0.5f;
    vector factor = opaque;
    vector addend = opaque;
    vector chains[CHAINS];
    for (int chain = 0; chain < CHAINS; chain++) {
        chains[chain] = opaque;
    }
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 24
        for (int chain = 0; chain < CHAINS; chain++) {
            chains[chain] = chains[chain] * factor + addend;
        }
    }
    for (int chain = 0; chain < CHAINS; chain++) {
        opaque = chains[chain];
    }
}

static void *measure(void *argument) {
    worker *self = argument;
    double start = now();
    double flops = 0;
    while (now() - start < DURATION) {
        multiply_add();
        flops += 2.0 * LANES * CHAINS * STEPS;
    }
    self->flops_per_second = flops / (now() - start);
    return NULL;
}

int main(int argc, char **argv) {
    size_t count = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    worker *workers = count > 0 && count <= UINT16_MAX ? calloc(count, sizeof *workers) : NULL;
    if (!workers) {
        fputs("usage: peak THREADS\n", stderr);
        return 2;
    }

    size_t started = 0;
    while (started < count &&
           pthread_create(&workers[started].thread, NULL, measure, &workers[started]) == 0) {
        started++;
    }
    double total = 0;
    for (size_t index = 0; index < started; index++) {
        pthread_join(workers[index].thread, NULL);
        total += workers[index].flops_per_second;
    }
    free(workers);
    printf("%.1f\n", 1e-9 * total);
    return started == count ? 0 : 1;
}
