#include "cli/base/paths.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/base/message.h"

char *gmd_installed_path(const char *relative, struct gmd_error *error)
{
    char *self = realpath("/proc/self/exe", NULL);
    if (!self) {
        gmd_error_set(error, "cannot tell where gpumemctl is: /proc/self/exe: %s", strerror(errno));
        return NULL;
    }
    char *wanted = gmd_sprintf("%.*s%s", (int)(basename(self) - self), self, relative);
    char *path = realpath(wanted, NULL);
    if (!path)
        gmd_error_set(error, "%s: %s; install gpumemd whole, with bin/ beside lib/", wanted,
                      strerror(errno));
    free(wanted);
    free(self);
    return path;
}

char *gmd_absolute_path(const char *path)
{
    char *folder = path[0] == '/' ? NULL : getcwd(NULL, 0);
    char *absolute = folder ? gmd_sprintf("%s/%s", folder, path) : gmd_sprintf("%s", path);
    free(folder);
    return absolute;
}
