/*
 * What counts against a memory limit: all that the driver holds for the process on a GPU, and its
 * managed memory. The ledger's part is always current; the rest is as it was last seen. Any thread.
 */
#ifndef GMD_INJECTOR_LIMITS_USE_H
#define GMD_INJECTOR_LIMITS_USE_H

#include <stdbool.h>
#include <stdint.h>

/* Needs the ledger's lock held. The others need no lock held, and call the driver. */
uint64_t gmd_use_bytes(uint32_t gpu);

/* Asks about pools, graphs and local memory. Returns false if the driver cannot be asked now. */
bool gmd_use_refresh(void);

/* Around a request to a pool. NVML shows a pool's growth before the pool admits to it. */
void gmd_use_begin_pool_request(void);
void gmd_use_end_pool_request(void);

/* A pool has grown by at most this much. */
void gmd_use_note_pool_growth(uint32_t gpu, uint64_t bytes);

/*
 * Has the daemon read NVML, for what no call or query shows, such as lazily loaded code. Returns
 * false if that is worth another try, as when the job was changing its memory.
 */
bool gmd_use_measure(uint32_t gpu);

/*
 * For the job's threads: measures, unless one of them just has and no module or context has come
 * since. The prober's readings do not count, as they may fall in the middle of a module's loading.
 */
void gmd_use_measure_if_stale(uint32_t gpu);

/* Takes no lock and calls nothing. */
void gmd_use_note_module(void);

#endif
