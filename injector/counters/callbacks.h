/* What callbacks.c, which follows each call from its entry to its exit, needs of collector.c. */
#ifndef GMD_COUNTERS_CALLBACKS_H
#define GMD_COUNTERS_CALLBACKS_H

#include "injector/counters/collector.h"

/* The collector that is running, or NULL. It stays valid until gmd_collector_leave. */
struct gmd_collector *gmd_collector_join(void);
void gmd_collector_leave(struct gmd_collector *collector);

/* NULL if the context is NULL or unknown. */
struct gmd_lane *gmd_collector_find_lane(struct gmd_collector *collector, CUcontext context);

void gmd_collector_close_lanes(struct gmd_collector *collector);
void gmd_collector_forget_context(CUcontext context);

#endif
