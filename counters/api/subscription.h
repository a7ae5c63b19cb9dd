/*
 * The library's own hold on CUPTI, in the place of the injector's share.c. In a traced job it is a
 * guest like any other profiler. One thread at a time.
 */
#ifndef GMD_API_SUBSCRIPTION_H
#define GMD_API_SUBSCRIPTION_H

#include "injector/counters/nvidia.h"

/* Finds the driver and CUPTI. Safe to repeat. Returns 0, -ENODEV or -ENOSYS. */
__attribute__((warn_unused_result)) int gmd_subscription_load(struct gmd_error *error);

/*
 * From the first hold to the last release, the calls that share memory are watched. If another
 * profiler has CUPTI, the watching begins only at gmd_subscription_open.
 */
void gmd_subscription_hold(const struct gmd_nvidia *nvidia);
void gmd_subscription_release(void);

/* While it is held. Leads the launches to the collector too. Returns 0 or a negative errno. */
__attribute__((warn_unused_result)) int gmd_subscription_open(const struct gmd_nvidia *nvidia,
                                                              struct gmd_error *error);
void gmd_subscription_close(void);

#endif
