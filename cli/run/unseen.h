/* The job's processes that may have used a GPU, and of which the daemon has no ledger. */
#ifndef GMD_CLI_RUN_UNSEEN_H
#define GMD_CLI_RUN_UNSEEN_H

#include "cli/base/options.h"
#include "cli/run/watch.h"

/* The untraced processes that NVML has listed on the node. Starts as all zeros. */
struct gmd_holders {
    json_object *rows;      /* Owned. By PID: {"start_time", "peak_driver_bytes", "reason"}. */
    struct gmd_error doubt; /* Not empty: why some may be missing. */
};

/* Adds those that the daemon knows now. */
void gmd_holders_fetch(struct gmd_holders *holders, const struct gmd_options *options);

/*
 * Gives the summary, which has its processes, its "unseen": [{"pid", "command", "reason",
 * "peak_driver_bytes"}]. With any, it is not complete. It also gives "left_running": [{"pid",
 * "command"}], the daemons that raise no doubt. The watch has stopped, or is NULL.
 */
void gmd_unseen_add(json_object *summary, const struct gmd_run_watch *watch,
                    const struct gmd_holders *holders);

/* "PID 7 (a.out) held 9.0 GiB, and was not traced: ..." */
struct gmd_error gmd_unseen_describe(json_object *unseen);

#endif
