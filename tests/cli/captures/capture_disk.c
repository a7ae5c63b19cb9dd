/*
 * Preloaded into gpumemctl, it makes the disk misbehave while a capture is thinned. GMD_DISK_FAULT
 * holds words:
 *
 *   no-tmpfile     O_TMPFILE is not supported, as on NFS
 *   full=N         the first N writes to a replacement are cut short by ENOSPC
 *   old-full       the old file cannot grow while there is a replacement
 *   kill-at=CALL   the process is killed in its first write to a replacement, fsync or rename
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

static int capture_fd = -1;
static int replacement_fd = -1;

/* Returns what follows the word, or NULL. */
static const char *fault(const char *word)
{
    const char *words = getenv("GMD_DISK_FAULT");
    const char *found = words ? strstr(words, word) : NULL;
    return found ? found + strlen(word) : NULL;
}

static void die_at(const char *word)
{
    if (fault(word))
        raise(SIGKILL);
}

static int fail(int code)
{
    errno = code;
    return -1;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */

EXPORT int open64(const char *path, int flags, ...)
{
    bool is_nameless = (flags & O_TMPFILE) == O_TMPFILE;
    if (is_nameless && fault("no-tmpfile"))
        return fail(EOPNOTSUPP);

    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, flags, 0600);
    if (is_nameless || strstr(path, ".thinning"))
        replacement_fd = fd;
    else if (strstr(path, ".gpumem"))
        capture_fd = fd;
    return fd;
}

EXPORT int open(const char *path, int flags, ...) __attribute__((alias("open64")));

EXPORT ssize_t write(int fd, const void *data, size_t size_bytes)
{
    static long n_failed;
    const char *n_full = fault("full=");
    bool is_replacement = fd == replacement_fd;

    if (is_replacement && fault("kill-at=write"))
        syscall(SYS_write, fd, data, size_bytes / 2);
    if (is_replacement)
        die_at("kill-at=write");
    if ((is_replacement && n_full && n_failed++ < strtol(n_full, NULL, 10)) ||
        (fd == capture_fd && replacement_fd >= 0 && fault("old-full"))) {
        syscall(SYS_write, fd, data, size_bytes / 2);
        return fail(ENOSPC);
    }
    return syscall(SYS_write, fd, data, size_bytes);
}

EXPORT int fsync(int fd)
{
    (void)fd;
    die_at("kill-at=fsync");
    return 0;
}

EXPORT int rename(const char *from, const char *to)
{
    die_at("kill-at=rename");
    capture_fd = replacement_fd;
    replacement_fd = -1;
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
