/*
 * What counts against a memory limit: the process's footprint on a GPU, what NVML last showed
 * beyond that, and its managed memory. Any thread.
 */
#ifndef GMD_INJECTOR_LIMITS_USE_H
#define GMD_INJECTOR_LIMITS_USE_H

#include <stdbool.h>
#include <stdint.h>

/* Needs the ledger's lock held. The others need no lock held, and call the driver. */
uint64_t gmd_use_bytes(uint32_t gpu);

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
