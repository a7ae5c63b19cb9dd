/* The limits that `run` and `env` give a job. */
#ifndef GMD_CLI_RUN_LIMITS_H
#define GMD_CLI_RUN_LIMITS_H

#include "cli/base/base.h"

/*
 * Reads the variables that the job will inherit. Returns 1 if they or the options ask for a limit,
 * 0 if not, or -EINVAL for a bad value.
 */
int gmd_limits_check(const struct gmd_options *options, struct gmd_error *error);

/* True if the options, or the variables that the job will inherit, ask for a compute limit. */
bool gmd_limits_have_compute(const struct gmd_options *options);

/* Adds the options' variables. Returns 0, or -ENOENT if a library is missing. */
int gmd_limits_export(json_object *variables, const struct gmd_options *options,
                      struct gmd_error *error);

#endif
