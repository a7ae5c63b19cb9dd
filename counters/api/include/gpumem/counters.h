/*
 * Hardware counters for the kernels that this process launches, with no daemon. Link with
 * `pkg-config --cflags --libs gpumem-counters`; docs/reference/counters-api.md is the manual.
 *
 * A function that returns int gives 0 or a negative errno. An object is for one thread at a time,
 * while any thread may launch.
 */
#ifndef GPUMEM_COUNTERS_H
#define GPUMEM_COUNTERS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct gpumem_counters;

/*
 * metrics is a list with commas, as for `gpumemctl run --metrics`. kernel is a POSIX extended
 * regular expression that may match anywhere in a kernel's name, mangled or not; NULL means all.
 * It calls cuInit. Call it before the program shares GPU memory with other GPUs or processes: from
 * then on it notices that, and replays no launch that could undo their writes.
 */
int gpumem_counters_new(struct gpumem_counters **out, const char *metrics, const char *kernel);
/* Stops first, if need be. Accepts NULL. */
void gpumem_counters_free(struct gpumem_counters *counters);

/*
 * Measures each launch until the stop, and adds its values to those so far. One object can be
 * started at a time. If the thread has no context yet, the stop reports what this would have. Both
 * wait for the GPU, so neither may be called during a stream capture or a collective. No other
 * thread may be inside a CUDA call at the start, or a replay could undo its work.
 */
int gpumem_counters_start(struct gpumem_counters *counters);
/* It always stops. An error says why launches went unmeasured; the others can still be read. */
int gpumem_counters_stop(struct gpumem_counters *counters);

/* The cause and the cure of this thread's last failure. */
const char *gpumem_counters_error(void);

/* In the order asked for, with presets spelt out. The name is NULL past the end. */
size_t gpumem_counters_n_metrics(const struct gpumem_counters *counters);
const char *gpumem_counters_metric_name(const struct gpumem_counters *counters, size_t metric);

/* How many times each launch runs; 0 until a GPU has been seen. */
unsigned gpumem_counters_n_passes(const struct gpumem_counters *counters);

/* The rest see no kernels while it is started. Texts last until a reset or the free. */

/* In the order of their first launches. The name is demangled, and NULL past the end. */
size_t gpumem_counters_n_kernels(const struct gpumem_counters *counters);
const char *gpumem_counters_kernel_name(const struct gpumem_counters *counters, size_t kernel);
uint64_t gpumem_counters_n_launches(const struct gpumem_counters *counters, size_t kernel);

/* Over the kernel's launches: counts are summed and ratios weighted. NAN if there is no value. */
double gpumem_counters_value(const struct gpumem_counters *counters, size_t kernel, size_t metric);

/* Launches of graphs and of collective kernels, which run but are not measured. */
uint64_t gpumem_counters_n_skipped(const struct gpumem_counters *counters);

/* Forgets all kernels. Fails with -EBUSY while it is started. */
int gpumem_counters_reset(struct gpumem_counters *counters);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
