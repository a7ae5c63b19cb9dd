/* The hardware counters that `run` and `env` ask of a job. */
#ifndef GMD_CLI_RUN_COUNTERS_H
#define GMD_CLI_RUN_COUNTERS_H

#include "cli/base/base.h"

/* The list from --metrics or else from the environment, borrowed; NULL if there is none. */
const char *gmd_counters_wanted(const struct gmd_options *options);

/*
 * Checks the options, and the variables that the job will inherit. Returns 0 or -EINVAL. Names that
 * cannot be checked here get a warning, and are left to the injector.
 */
int gmd_counters_check(const struct gmd_options *options, struct gmd_error *error);

void gmd_counters_export(json_object *variables, const struct gmd_options *options);

#endif
