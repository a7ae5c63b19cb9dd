/* The daemon's parts, and the one way in which events reach the model. Loop thread only. */
#ifndef GMD_DAEMON_H
#define GMD_DAEMON_H

#include "daemon/exporter/exporter.h"
#include "daemon/history/history.h"
#include "daemon/nvml/readings.h"
#include "daemon/process/process.h"
#include "daemon/query/query.h"
#include "daemon/query/recording.h"
#include "daemon/server/server.h"
#include "daemon/symbols/symbolizer.h"

/* Housekeeping runs this often. Timeouts count ticks, so time spent stopped is not held against
 * clients. */
#define GMD_TICK_NS UINT64_C(1000000000)

struct gmd_daemon {
    uv_loop_t *loop; /* Borrowed. */
    struct gmd_config config;
    const char *state_dir;      /* Borrowed; NULL for none. */
    uint64_t n_descriptors;     /* How many may be open. */
    uint64_t exit_when_idle_ns; /* 0: never. */

    struct gmd_model *model;
    struct gmd_symbolizer *symbolizer;
    struct gmd_exporter *exporter; /* NULL unless metrics are served. */
    struct gmd_quotas quotas;
    struct gmd_turns turns;
    struct gmd_server server;
    struct gmd_processes processes;
    struct gmd_readings readings;
    struct gmd_limits limits;
    struct gmd_history *history;
    TAILQ_HEAD(, gmd_query) queries;
    LIST_HEAD(, gmd_recording) recordings;

    uv_timer_t tick;
    uv_timer_t watchdog;
    uv_signal_t signals[3];
    uint64_t idle_since_ns; /* 0 while in use. */
    uint64_t stop_by_ns;    /* Not 0 once it is stopping. */
    bool is_nvml_stuck;     /* After the loop has ended: the process must end with _exit. */
    bool is_disk_stuck;     /* The same. */
};

/*
 * Fill in loop, config, n_descriptors, exit_when_idle_ns, state_dir and server.listener first.
 * After success, the loop runs until the daemon has stopped. After a failure the process must exit.
 */
__attribute__((warn_unused_result)) int gmd_daemon_start(struct gmd_daemon *daemon);

/* Call once the loop has ended. */
void gmd_daemon_deinit(struct gmd_daemon *daemon);

/* Stamps the event, applies it to the model and, if that took it, gives it to the recordings. */
__attribute__((warn_unused_result)) int
gmd_daemon_apply(struct gmd_daemon *daemon, Gmd__Event *event, struct gmd_error *error);

/* The same for an event that the daemon made itself, whose failure leaves nobody to refuse. */
void gmd_daemon_note(struct gmd_daemon *daemon, Gmd__Event *event);

/* True with no connection and no running process that has had one. */
bool gmd_daemon_is_idle(const struct gmd_daemon *daemon);

#endif
