/* Keeps a capture of a job that failed, among the user's state files. */
#ifndef GMD_CLI_RUN_FAILURE_CAPTURE_H
#define GMD_CLI_RUN_FAILURE_CAPTURE_H

#include "cli/base/options.h"

/*
 * Saves what the daemon knows of the run that the options select, and removes the oldest such
 * files. Returns the heap path, or NULL with error filled in.
 */
char *gmd_failure_capture_save(const struct gmd_options *options, struct gmd_error *error);

#endif
