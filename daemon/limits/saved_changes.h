/*
 * Keeps what `gpumemctl limit` has set in a file, for the next daemon of this boot. The file exists
 * only while there is a change. It is never synced, as a crash of the node ends the jobs too. Loop
 * thread only.
 */
#ifndef GMD_DAEMON_LIMITS_SAVED_CHANGES_H
#define GMD_DAEMON_LIMITS_SAVED_CHANGES_H

#include <limits.h>

#include "common/buffer.h"
#include "daemon/core/task.h"
#include "daemon/limits/budget.h"

struct gmd_saved_changes {
    char path[PATH_MAX];
    char boot_id[40];
    bool is_stale;     /* The budgets have changed since the last write began. */
    uint64_t retry_ns; /* Not 0 while writes fail. */

    struct gmd_task task;
    struct gmd_buffer content; /* These two are the task's while it runs. */
    int result;
};

/* Adds an empty budget for each change that the file has. What goes wrong is logged. */
void gmd_saved_changes_load(struct gmd_saved_changes *saved, const char *state_dir,
                            const char *socket_path, struct gmd_budgets *budgets);

/* Call in each turn. */
void gmd_saved_changes_work(struct gmd_saved_changes *saved, const struct gmd_budgets *budgets,
                            struct gmd_turns *turns);

#endif
