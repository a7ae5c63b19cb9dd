/*
 * Reads the settings again while the daemon runs. Looking up a user can hang, so a task does the
 * reading. Loop thread only.
 */
#ifndef GMD_DAEMON_CORE_RELOAD_H
#define GMD_DAEMON_CORE_RELOAD_H

#include "daemon/core/core.h"
#include "daemon/core/task.h"

struct gmd_reload {
    struct gmd_config_source source;
    bool is_wanted; /* Set it to have the file read. */

    struct gmd_task task;
    struct gmd_config config; /* These three are the task's while it runs. */
    int result;
    struct gmd_error error;
};

/*
 * Call in each turn. Returns true once the core has new settings, which the caller then gives to
 * the services that keep a copy. What is not taken is logged, and is the core's settings_problem.
 */
bool gmd_reload_work(struct gmd_reload *reload, struct gmd_core *core);

#endif
