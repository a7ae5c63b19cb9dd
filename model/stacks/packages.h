/* Tells the files of installed Python packages from the user's own. */
#ifndef GMD_MODEL_STACKS_PACKAGES_H
#define GMD_MODEL_STACKS_PACKAGES_H

#include "model/state/proc.h"

/* Where a framework is installed, if that is not site-packages. Zero means nowhere. */
struct gmd_package_root {
    const char *path; /* Borrowed from the process. Only its start counts, which ends in a slash. */
    size_t path_bytes;
    bool holds_script; /* The user's code is there too, so not every folder is a package. */
};

struct gmd_package_root gmd_package_root_find(const struct gmd_proc *proc);

/* The end of the path from its package's folder on, or NULL if it is in none. path may be NULL. */
const char *gmd_package_path(const struct gmd_package_root *root, const char *path);

#endif
