/* What the parallel loop needs from OpenMP and the system, with stand-ins for a serial build. */
#pragma once
#include <stddef.h>
#include <time.h>

#ifdef _OPENMP
#include <omp.h>
#define PD_OPENMP 1
static inline int pd_openmp_threads(void) { return omp_get_max_threads(); }
static inline int pd_openmp_cpus(void) { return omp_get_num_procs(); }
#else
#define PD_OPENMP 0
static inline int pd_openmp_threads(void) { return 1; }
static inline int pd_openmp_cpus(void) { return 1; }
#endif

/* A child of fork() inherits libgomp's record of its workers but not the workers, and would wait for them for
   ever. Dismissing them first cures that. LLVM's runtime has a fork handler of its own, and reports failure if it is
   paused already. GCC's code may find itself running on it, as under conda, and knows it by a function that libgomp
   lacks. Returns whether the child may use threads. */
#if defined(_OPENMP) && !defined(__clang__)
#pragma weak omp_pause_resource_all
extern int kmp_get_blocktime(void) __attribute__((weak));
static inline int pd_prepare_fork(void) {
    const int dismissed = omp_pause_resource_all && !omp_pause_resource_all(omp_pause_soft);
    return dismissed || kmp_get_blocktime;
}
#else
static inline int pd_prepare_fork(void) { return 1; }
#endif

/* A limit that one calling thread has set for itself, or 0. */
static _Thread_local int pd_thread_limit;

static inline double pd_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

static inline ptrdiff_t pd_take(ptrdiff_t *counter) { return __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED); }
