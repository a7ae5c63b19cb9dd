/*
 * The clock of CUPTI's records: CLOCK_REALTIME, or CLOCK_MONOTONIC_RAW on WSL2, until a profiler
 * registers one of its own.
 */
#ifndef GMD_INJECTOR_CUPTI_CLOCK_H
#define GMD_INJECTOR_CUPTI_CLOCK_H

#include <stdbool.h>

#include "cuda/cupti.h"

/* What to add to a record's time, modulo 2^64, to put it on gmd_now_ns's clock. Any thread. */
uint64_t gmd_cupti_clock_offset_ns(void);

/*
 * Before a guest registers its clock, with a V2 call for that subscriber or else with a V1 call.
 * These two are called with the subscription's lock held.
 */
void gmd_cupti_clock_will_change(CUpti_SubscriberHandle v2_subscriber);

/* Puts CUPTI's own clock back if a guest has replaced it. False if CUPTI refuses. */
bool gmd_cupti_clock_restore(void);

#endif
