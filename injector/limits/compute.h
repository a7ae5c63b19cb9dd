/*
 * The process's part of its job's compute limit. Shares are in parts of GMD_WHOLE_GPU. Any thread;
 * these take no lock and call nothing.
 */
#ifndef GMD_INJECTOR_LIMITS_COMPUTE_H
#define GMD_INJECTOR_LIMITS_COMPUTE_H

#include "proto/ask.h"

/* True if some GPU has a compute limit. When the daemon changes that, the prober is woken. */
bool gmd_limits_has_compute(void);

/* How much of the GPU's time this process may take now, or 0 for no limit. gpu is an id, not 0. */
uint32_t gmd_limits_share(uint32_t gpu);

/*
 * Says how much it would take: GMD_WHOLE_GPU if launches were delayed lately, else how busy it kept
 * the GPU. The daemon divides a job's limit among its processes by these.
 */
void gmd_limits_note_demand(uint32_t gpu, uint32_t demand);

/* A compute limit needs CUPTI. The second is true while there is a limit and CUPTI cannot start. */
void gmd_limits_note_cupti(bool has_failed);
bool gmd_limits_cannot_throttle(void);

/* The rest are for the other files in this folder. */

void gmd_limits_set_has_compute(bool has_compute);
void gmd_limits_set_share(int ordinal, uint32_t share);
uint32_t gmd_limits_demand(uint32_t gpu);

#endif
