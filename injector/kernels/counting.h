/* Hardware counters for a job that sets GPUMEM_METRICS. For any other, these do nothing. */
#ifndef GMD_INJECTOR_KERNELS_COUNTING_H
#define GMD_INJECTOR_KERNELS_COUNTING_H

#include "injector/cupti/share.h"

/* What to subscribe with. A job without counters gets others itself, with nothing before it. */
gmd_callback_fn *gmd_counting_choose_callback(gmd_callback_fn *others);

/* After that. */
bool gmd_counting_is_asked(void);

/* True while the calling thread's driver calls are the range profiler's own, and not the job's. */
bool gmd_counting_is_in_profiler(void);

/* Once, after subscribing and before kernel records start. */
void gmd_counting_start(void);

/* In its place, if the process cannot be traced. */
void gmd_counting_give_up(const char *reason);

#endif
