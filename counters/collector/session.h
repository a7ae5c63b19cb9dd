/*
 * CUPTI's range profiler on one GPU, with a range for each kernel and kernel replay. While it is
 * open, on one context at a time, nobody else can have that GPU's counters. One thread at a time.
 * The calls come in the order of NVIDIA's callback_profiling sample.
 */
#ifndef GMD_COUNTERS_COLLECTOR_SESSION_H
#define GMD_COUNTERS_COLLECTOR_SESSION_H

#include "counters/collector/profiler_api.h"
#include "counters/metrics/metrics.h"

/* Set the first three, and leave the rest zero. */
struct gmd_session {
    const struct gmd_profiler_api *api; /* Borrowed, as is the next. */
    const char *metrics;
    uint32_t device;

    struct gmd_catalogue *catalogue;
    struct gmd_metric_plan *plan;    /* Made at the first opening, and kept. */
    struct gmd_metric_value *values; /* Of the last launch; one for each of the plan's metrics. */
    uint8_t *availability;
    uint8_t *image;
    size_t image_bytes;
    CUcontext context; /* NULL while it is closed. */
    void *profiler;
};

/* These return 0, or a negative errno with the session closed. */

/* Moves the session to the context, unless it is there. */
__attribute__((warn_unused_result)) int
gmd_session_open(struct gmd_session *session, CUcontext context, struct gmd_error *error);

/* Just before a launch. No other may be made in the context until gmd_session_end. */
__attribute__((warn_unused_result)) int gmd_session_begin(struct gmd_session *session,
                                                          struct gmd_error *error);

/* Fills the values. -ENODATA has no message, and means that CUPTI did not see just one kernel. */
__attribute__((warn_unused_result)) int gmd_session_end(struct gmd_session *session,
                                                        struct gmd_error *error);

/* Gives the counters and their GPU memory back. Safe to repeat. */
void gmd_session_close(struct gmd_session *session);
void gmd_session_deinit(struct gmd_session *session);

#endif
