/* Holds the process to its compute limit, by making its launches wait. Idle without a limit. */
#ifndef GMD_THROTTLE_H
#define GMD_THROTTLE_H

#include "injector/throttle/meter.h"

/* Follows the limits and the state of kernel records. After subscribing, and after each flush. */
void gmd_throttle_steer(void);

/* At exit, which must not be delayed: no launch waits from now on. */
void gmd_throttle_release(void);

/* True while it wants records. */
bool gmd_throttle_is_on(void);

/*
 * The records of one buffer, on gmd_now_ns's clock, and then its end. One thread at a time. They
 * call neither CUDA nor CUPTI.
 */
void gmd_throttle_add(uint32_t gpu, const struct gmd_work *work);
void gmd_throttle_commit(void);

#endif
