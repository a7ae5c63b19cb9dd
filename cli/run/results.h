/*
 * Gathers what the daemon knows of one run. The daemon forgets ended processes after a while, so
 * a long job's are fetched as it goes.
 */
#ifndef GMD_CLI_RUN_RESULTS_H
#define GMD_CLI_RUN_RESULTS_H

#include "cli/analysis/analysis.h"
#include "cli/source/connection.h"

struct gmd_results {
    const struct gmd_options *options;           /* Borrowed. Its selector names the run. */
    const struct gmd_suppressions *suppressions; /* Borrowed; NULL unless leaks are checked. */
    struct gmd_connection keepalive; /* Keeps an idle daemon up, and shows when it has gone. */
    json_object *ended;              /* PROCESS by identity. */
    json_object *running;            /* A list. */
    json_object *ooms;               /* OOM by identity. */
    json_object *kernels;            /* KERNEL by name, summed over the processes. */
    json_object *counters;           /* COUNTERS, summed likewise; NULL if none came. */
    struct gmd_error doubt;          /* Not empty: why processes may be missing. */
};

/* The keepalive starts closed. */
void gmd_results_init(struct gmd_results *results, const struct gmd_options *options,
                      const struct gmd_suppressions *suppressions);
void gmd_results_deinit(struct gmd_results *results);

/* Asks over the open keepalive for the first time, which shows that the daemon answers. */
int gmd_results_start(struct gmd_results *results, struct gmd_error *error);

/* Call now and then while the job runs. */
void gmd_results_update(struct gmd_results *results);

/*
 * Call once the job has ended. Gives the summary its "complete", "incomplete_reason",
 * "processes" (by rank), "job", "kernels" (the longest few), "counters" and "ooms" (by their last
 * failure).
 */
void gmd_results_finish(struct gmd_results *results, json_object *summary);

#endif
