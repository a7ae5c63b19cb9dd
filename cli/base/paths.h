/* Paths that a job or a child process can use. */
#ifndef GMD_CLI_BASE_PATHS_H
#define GMD_CLI_BASE_PATHS_H

#include "common/error.h"

/* Names the injector to the CUDA driver. */
#define GMD_INJECTION_VARIABLE "CUDA_INJECTION64_PATH"

/* Returns the heap path of a file named relative to gpumemctl's own folder, or NULL. */
char *gmd_installed_path(const char *relative, struct gmd_error *error);

/* Returns heap text. A job may change its folder, so it must get no relative path. */
char *gmd_absolute_path(const char *path);

#endif
