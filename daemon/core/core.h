/*
 * What every service stands on: the settings, the log, the quotas, the turns of the loop, and the
 * one way in which events reach the model. Loop thread only, but for thread.h and discard.h.
 */
#ifndef GMD_DAEMON_CORE_CORE_H
#define GMD_DAEMON_CORE_CORE_H

#include <limits.h>

#include "common/error.h"
#include "daemon/core/config.h"
#include "daemon/core/quota.h"
#include "daemon/core/turns.h"
#include "model/ask.h"
#include "model/feed.h"

/* Housekeeping runs this often. Timeouts count ticks, so time spent stopped is not held against
 * clients. */
#define GMD_TICK_NS UINT64_C(1000000000)

#define GMD_NO_MEMORY(error) GMD_FAIL(error, -ENOMEM, "gpumemd is out of memory")

struct gmd_core {
    uv_loop_t *loop; /* Borrowed. */
    struct gmd_config config;
    struct gmd_error settings_problem; /* What the last reload did not take, or empty. */
    uint64_t n_descriptors;            /* How many may be open. */
    struct gmd_quotas quotas;
    struct gmd_turns turns;
    struct gmd_model *model;

    /* Is given each event that the model has taken. */
    void (*on_applied)(void *context, Gmd__Event *event);
    void *context;
};

struct gmd_node_event {
    Gmd__Event event;
    Gmd__Node node;
    char host[HOST_NAME_MAX + 1];
};

/* The event that starts a capture, and the daemon's own model. */
void gmd_node_event_init(struct gmd_node_event *out, uint64_t unix_offset_ns);

/* The model's offset dates all that the daemon tells. This changes it if the wall clock was set. */
void gmd_core_follow_clock(struct gmd_core *core);

/* Stamps the event and applies it to the model. */
__attribute__((warn_unused_result)) int gmd_core_apply(struct gmd_core *core, Gmd__Event *event,
                                                       struct gmd_error *error);

/* The same for an event that the daemon made itself, whose failure leaves nobody to refuse. */
void gmd_core_apply_or_log(struct gmd_core *core, Gmd__Event *event);

#endif
