/*
 * The driver's figures. The loop thread schedules NVML passes and turns them into the model's
 * Readings; the passes themselves run on the sampler's thread. This header is for the loop only.
 */
#ifndef GMD_DAEMON_NVML_NVML_H
#define GMD_DAEMON_NVML_NVML_H

#include "daemon/nvml/sampler.h"
#include "daemon/process/process.h"

struct gmd_readings {
    struct gmd_core *core; /* Borrowed, as is processes. */
    struct gmd_processes *processes;
    struct gmd_sampler *sampler;
    struct gmd_pass *last; /* Owned; NULL before the first. */
    uv_timer_t period;
    uv_timer_t timeout;
    uint64_t requested_ns;        /* Of the newest request. */
    uint64_t period_requested_ns; /* Of the periodic one that is under way, or 0. */
    uint64_t rest_until_ns;       /* No periodic pass before then, while the daemon is idle. */
    unsigned n_periods_to_skip;
    bool is_hung;
    bool is_released; /* As asked for; the last pass says whether it has happened. */
};

__attribute__((warn_unused_result)) int gmd_readings_init(struct gmd_readings *readings,
                                                          struct gmd_core *core,
                                                          struct gmd_processes *processes);
/* Call when the core has new settings. */
void gmd_readings_apply_interval(struct gmd_readings *readings);

/* Returns false if NVML is stuck; see gmd_sampler_close. */
bool gmd_readings_close(struct gmd_readings *readings);

/* Starts a pass at once. Returns false if the user has asked too often. */
bool gmd_readings_request(struct gmd_readings *readings, struct gmd_user *user);

/* Starts a pass that lets go of NVML, or takes it up again. */
void gmd_readings_set_released(struct gmd_readings *readings, bool is_released);

/* True if no Reading began at or after since_ns, and NVML is in a state to give one. */
bool gmd_readings_may_come(const struct gmd_readings *readings, uint64_t since_ns);

/* The GPU in the last Reading, if that began at or after since_ns; else NULL. */
const Gmd__GpuReading *gmd_readings_gpu(const struct gmd_readings *readings, const char *uuid,
                                        uint64_t since_ns);

#endif
