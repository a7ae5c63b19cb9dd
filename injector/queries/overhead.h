/*
 * A GPU's overhead: what the driver holds there for contexts, code, streams and graphs. No query
 * tells it, so the daemon reads NVML while the call that changes it waits. Hold no lock.
 */
#ifndef GMD_INJECTOR_QUERIES_OVERHEAD_H
#define GMD_INJECTOR_QUERIES_OVERHEAD_H

#include <stdint.h>

/* NVML's figure less what calls and queries explain, or -1. A late reading is awaited until then.
 */
int64_t gmd_overhead_read(uint32_t gpu, uint64_t deadline_ns);

/*
 * The free memory of the current context's GPU plus what is not overhead, or -1. It costs a
 * twentieth of a reading, and stays the same until the overhead or another process's memory
 * changes.
 */
int64_t gmd_overhead_fingerprint(uint32_t gpu);

/*
 * Around the coming or going of a context, and whatever else would be mistaken for the work of a
 * call that is being measured. The first returns the state that follows if nothing else overlaps.
 */
uint64_t gmd_overhead_begin_change(int ordinal);
void gmd_overhead_end_change(int ordinal);

/* Equal twice only if no such change came between. 0 during one. */
uint64_t gmd_overhead_state(int ordinal);

#endif
