/*
 * CUPTI 13.3 remembers every thread that has called cuptiActivityEnable or cuptiActivityDisable,
 * and from then on refuses their V2 forms on that thread, whoever is subscribed. We make those V1
 * calls on the job's threads too, so a guest's V2 forms are then made on a new thread.
 */
#ifndef GMD_INJECTOR_CUPTI_V1_THREADS_H
#define GMD_INJECTOR_CUPTI_V1_THREADS_H

#include <stdbool.h>

#include "cuda/cupti.h"

typedef CUptiResult gmd_switch_v2_fn(CUpti_SubscriberHandle handle, CUpti_ActivityKind kind,
                                     void *config);

/* Our own cuptiActivityEnable or cuptiActivityDisable. */
CUptiResult gmd_v1_threads_switch(CUpti_ActivityKind kind, bool enable);

/* A guest makes such a call on this thread, so its V2 calls here would fail with no tool too. */
void gmd_v1_threads_note_guest(CUpti_ActivityKind kind);

/* Makes the V2 call as if we had made no V1 call on this thread. */
CUptiResult gmd_v1_threads_switch_v2(gmd_switch_v2_fn *function, CUpti_SubscriberHandle handle,
                                     CUpti_ActivityKind kind, void *config);

#endif
