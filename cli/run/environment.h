/* The variables that attach a job. */
#ifndef GMD_CLI_RUN_ENVIRONMENT_H
#define GMD_CLI_RUN_ENVIRONMENT_H

#include "cli/base/base.h"
#include "cli/base/paths.h"

/* Returns the socket that --socket or GPUMEM_SOCKET names, borrowed, or NULL. */
const char *gmd_chosen_socket(const struct gmd_options *options);

/* Returns GPUMEM_KERNELS, borrowed, if it has a value that the injector knows; else NULL. */
const char *gmd_inherited_kernel_mode(void);
/* GPUMEM_HOOKS, or NULL unless it has a known value. */
const char *gmd_inherited_hooks(void);
bool gmd_inherited_hooks_are(const char *name);
/* Names on stderr a value of either variable that is not known, and what holds instead. */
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
