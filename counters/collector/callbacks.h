/* What callbacks.c, which follows each call from its entry to its exit, needs of collector.c. */
#ifndef GMD_COUNTERS_COLLECTOR_CALLBACKS_H
#define GMD_COUNTERS_COLLECTOR_CALLBACKS_H

#include "counters/collector/collector.h"

/* The collector that is running, or NULL. It stays valid until gmd_collector_leave. */
struct gmd_collector *gmd_collector_join(void);
void gmd_collector_leave(struct gmd_collector *collector);

/* NULL if the context is NULL or unknown. */
struct gmd_gpu_session *gmd_collector_find_gpu_session(struct gmd_collector *collector,
                                                       CUcontext context);

void gmd_collector_close_gpu_sessions(struct gmd_collector *collector);
void gmd_collector_forget_context(CUcontext context);

#endif
