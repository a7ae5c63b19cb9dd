/* The callbacks of kernel and graph launches. They are on only while something listens. */
#ifndef GMD_CUDA_LAUNCH_H
#define GMD_CUDA_LAUNCH_H

#include <stdbool.h>

#include "cuda/cupti.h"

/* A launch on several devices at once has neither a function nor a graph. */
struct gmd_launch {
    const CUpti_CallbackData *data;
    bool is_exit;
    CUfunction function;
    CUgraphExec graph;
    CUstream stream; /* NULL is the legacy stream, in the _ptsz calls too. */
    uint32_t grid[3];
    uint32_t block[3];
};

/* In the order in which they hear of an entry. They hear of an exit in the opposite order. */
enum gmd_launch_listener {
    GMD_LISTENER_THROTTLE,
    GMD_LISTENER_PLACES,
    GMD_LISTENER_COUNTERS,
    GMD_N_LISTENERS
};

/* Runs on the job's thread with no lock held. One that has just begun may hear an exit alone. */
typedef void gmd_launch_fn(const struct gmd_launch *launch);

/* NULL stops listening. A listener hears nothing until CUPTI is started. Any thread. */
void gmd_launch_listen(enum gmd_launch_listener who, gmd_launch_fn *listener);

bool gmd_launch_has_id(CUpti_CallbackId id);

/* The callbacks serve the hooks too, so the last listener must not switch them off. */
void gmd_launch_keep_callbacks(void);

/* For each driver callback that is not in the table of memory calls. It ignores all but launches.
 */
void gmd_launch_dispatch(CUpti_CallbackId id, const CUpti_CallbackData *data);

#endif
