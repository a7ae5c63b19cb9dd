/*
 * This folder is libgpumem-counters.so, the C API, which runs on its caller's threads. This header
 * is the library's own hold on CUPTI, for one thread at a time. In a traced job it is a guest like
 * any other profiler.
 */
#ifndef GMD_COUNTERS_API_API_H
#define GMD_COUNTERS_API_API_H

#include "counters/collector/profiler_api.h"

/* Finds the driver and CUPTI. Safe to repeat. Returns 0, -ENODEV or -ENOSYS. */
__attribute__((warn_unused_result)) int gmd_subscription_load(struct gmd_error *error);

/*
 * From the first hold to the last release, the calls that share memory are watched. If another
 * profiler has CUPTI, the watching begins only at gmd_subscription_open.
 */
void gmd_subscription_hold(const struct gmd_profiler_api *api);
void gmd_subscription_release(void);

/* While it is held. Leads the launches to the collector too. Returns 0 or a negative errno. */
__attribute__((warn_unused_result)) int gmd_subscription_open(const struct gmd_profiler_api *api,
                                                              struct gmd_error *error);
void gmd_subscription_close(void);

#endif
