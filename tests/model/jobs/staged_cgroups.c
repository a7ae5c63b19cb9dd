/* Preloaded into a daemon, shows it the file $GMD_TEST_CGROUPS/PID as /proc/PID/cgroup. */
#undef _FORTIFY_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) int open(const char *path, int flags, ...)
{
    char staged[PATH_MAX];
    mode_t mode = 0;

    if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE) {
        va_list arguments;
        va_start(arguments, flags);
        mode = va_arg(arguments, mode_t);
        va_end(arguments);
    }
    if (strncmp(path, "/proc/", strlen("/proc/")) == 0) {
        char *rest;
        unsigned long pid = strtoul(path + strlen("/proc/"), &rest, 10);
        if (strcmp(rest, "/cgroup") == 0) {
            snprintf(staged, sizeof(staged), "%s/%lu", getenv("GMD_TEST_CGROUPS"), pid);
            path = staged;
        }
    }
    return openat(AT_FDCWD, path, flags, mode);
}
