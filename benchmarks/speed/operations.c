/* Times single operations on 2 PEs of any OpenSHMEM. Prints each one's name and median seconds. */
#define _GNU_SOURCE
#include <sched.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SAMPLES = 15, MIB = 1 << 20 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void take_a_core(int number) {
    cpu_set_t allowed, one;
    sched_getaffinity(0, sizeof allowed, &allowed);
    CPU_ZERO(&one);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && number-- == 0) CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
}

#define TIME(name, pes, calls, work)                                \
    do {                                                            \
        double seconds[SAMPLES];                                    \
        shmem_barrier_all();                                        \
        for (int sample = 0; sample < SAMPLES && me < pes; sample++) { \
            double began = now();                                   \
            for (long k = 0; k < calls; k++) { work; }              \
            seconds[sample] = (now() - began) / calls;              \
        }                                                           \
        if (me == 0) {                                              \
            qsort(seconds, SAMPLES, sizeof *seconds, ascending);    \
            printf("%s %g\n", name, seconds[SAMPLES / 2]);          \
        }                                                           \
    } while (0)

int main(void) {
    shmem_init();
    int me = shmem_my_pe();
    take_a_core(me);
    long *word = shmem_calloc(1, sizeof(long)), *counter = shmem_calloc(1, sizeof(long));
    char *target = shmem_align(4096, MIB), *source = shmem_align(4096, MIB);
    char *own = shmem_align(4096, MIB);
    memset(source, me + 1, MIB);
    TIME("put", 1, 20000, shmem_long_put(word, &k, 1, 1); shmem_quiet());
    TIME("fetch-add", 1, 20000, shmem_long_atomic_fetch_add(counter, 1, 1));
    TIME("barrier", 2, 2000, shmem_barrier_all());
    TIME("copy-1m", 1, 20, memcpy(own, source, MIB); __asm__ volatile("" ::: "memory"));
    TIME("put-1m", 1, 20, shmem_putmem(target, source, MIB, 1); shmem_quiet());
    shmem_barrier_all();
    if (me == 1 && (*word != 19999 || *counter != SAMPLES * 20000 || target[MIB - 1] != 1))
        shmem_global_exit(1);
    fflush(stdout);
    shmem_finalize();
    return 0;
}
