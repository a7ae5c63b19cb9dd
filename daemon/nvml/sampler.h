/* Runs NVML passes on a thread of their own, and hands them to the loop. */
#ifndef GMD_DAEMON_NVML_SAMPLER_H
#define GMD_DAEMON_NVML_SAMPLER_H

#include <uv.h>

#include "daemon/nvml/library.h"

struct gmd_sampler;

/* Called on the loop; takes over the pass. A pass that a newer one overtakes is skipped. */
typedef void gmd_pass_fn(void *context, struct gmd_pass *pass);

__attribute__((warn_unused_result)) int gmd_sampler_new(struct gmd_sampler **out, uv_loop_t *loop,
                                                        gmd_pass_fn *on_pass, void *context);

/* Asks for a pass that starts after this call. Requests that wait together share one. */
void gmd_sampler_request(struct gmd_sampler *sampler, bool is_quick);

/* While it is released, a pass closes NVML instead of reading it. */
void gmd_sampler_set_released(struct gmd_sampler *sampler, bool is_released);

/*
 * Calls back no more; the loop must run on to free the sampler. Returns false if the thread is
 * stuck in NVML and was left behind: the process must then end with _exit.
 */
bool gmd_sampler_close(struct gmd_sampler *sampler);

#endif
