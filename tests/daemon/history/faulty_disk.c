/*
 * Preloaded into gpumemd, it makes the disk under the history misbehave. A file of that name in
 * the folder GMD_DISK_FAULTS switches a fault on:
 *
 *   full   writes that would make a file longer fail with ENOSPC
 *   hang   syncs block
 *   kill   holds a number: the process is killed at that write, sync or truncation, counted from
 *          when the file is first seen. Half of such a write is made.
 */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

static bool is_history(int fd)
{
    char link[64];
    char path[PATH_MAX] = "";

    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof(path) - 1) > 0 && strstr(path, "/history.sqlite");
}

/* Returns the number in the fault's file, 0 if it has none, or -1 if the fault is off. */
static long read_fault(const char *name)
{
    char text[PATH_MAX];
    const char *folder = getenv("GMD_DISK_FAULTS");

    snprintf(text, sizeof(text), "%s/%s", folder ? folder : ".", name);
    FILE *file = fopen(text, "re");
    if (!file)
        return -1;
    long number = fgets(text, sizeof(text), file) ? strtol(text, NULL, 10) : 0;
    fclose(file);
    return number;
}

static bool is_fatal(int fd)
{
    static long n_calls;
    long fatal = is_history(fd) ? read_fault("kill") : -1;
    return fatal > 0 && ++n_calls == fatal;
}

static void die(void)
{
    kill(getpid(), SIGKILL);
    pause();
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */

EXPORT ssize_t pwrite64(int fd, const void *data, size_t size_bytes, off64_t offset)
{
    struct stat status;

    if (is_fatal(fd)) {
        syscall(SYS_pwrite64, fd, data, size_bytes / 2, offset);
        die();
    }
    if (is_history(fd) && read_fault("full") >= 0 && fstat(fd, &status) == 0 &&
        offset + (off64_t)size_bytes > status.st_size) {
        errno = ENOSPC;
        return -1;
    }
    return syscall(SYS_pwrite64, fd, data, size_bytes, offset);
}

EXPORT int ftruncate64(int fd, off64_t length)
{
    if (is_fatal(fd))
        die();
    return (int)syscall(SYS_ftruncate, fd, length);
}

/* A killed process loses nothing that it has written, so a real sync would only take time. */
EXPORT int fdatasync(int fd)
{
    if (is_fatal(fd))
        die();
    while (is_history(fd) && read_fault("hang") >= 0)
        usleep(10000);
    return 0;
}

EXPORT int fsync(int fd)
{
    return fdatasync(fd);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
