/* The variables that attach a job. */
#ifndef GMD_CLI_RUN_ENVIRONMENT_H
#define GMD_CLI_RUN_ENVIRONMENT_H

#include "cli/base/base.h"
#include "cli/base/paths.h"

/* Returns the socket that --socket or GPUMEM_SOCKET names, borrowed, or NULL. */
const char *gmd_chosen_socket(const struct gmd_options *options);

/* What gmd_parse_kernel_mode makes of --kernels, or else of GPUMEM_KERNELS. */
int gmd_job_kernel_mode(const struct gmd_options *options);
/* Names on stderr a bad value of GPUMEM_KERNELS or GPUMEM_HOOKS, and what holds instead. */
void gmd_warn_of_bad_modes(const struct gmd_options *options, const char *default_kernels);

/*
 * Returns an object of names and values, or NULL if a library is missing. With a NULL socket,
 * the job looks for the daemon by itself.
 */
json_object *gmd_environment_new(const struct gmd_options *options, const char *socket,
                                 struct gmd_error *error);

/* Sets the variables in this process. */
void gmd_environment_apply(json_object *variables);

/* True, with the reason in error, if the off switch keeps the injector out of a new job. */
bool gmd_environment_is_off(const char *socket, struct gmd_error *error);

#endif
