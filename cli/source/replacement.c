#include "cli/source/replacement.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/base/message.h"
#include "common/common.h"

#define FD_FOLDER "/proc/self/fd"

int gmd_write_all(int fd, const uint8_t *data, size_t size_bytes)
{
    for (size_t done_bytes = 0; done_bytes < size_bytes;) {
        ssize_t n_bytes = write(fd, data + done_bytes, size_bytes - done_bytes);
        if (n_bytes < 0 && errno != EINTR)
            return -errno;
        done_bytes += (size_t)GMD_MAX(n_bytes, 0);
    }
    return 0;
}

void gmd_replacement_discard(struct gmd_replacement *replacement)
{
    if (replacement->has_name)
        unlink(replacement->own_path);
    if (replacement->path && replacement->fd >= 0)
        close(replacement->fd);
    free(replacement->path);
    free(replacement->own_path);
    *replacement = (struct gmd_replacement){0};
}

static int give_up(struct gmd_replacement *replacement, int r)
{
    gmd_replacement_discard(replacement);
    return r;
}

int gmd_replacement_open(struct gmd_replacement *replacement, const char *path, int old_fd)
{
    struct stat old;
    if (fstat(old_fd, &old) < 0 || !(replacement->path = realpath(path, NULL)))
        return -errno;

    const char *name = strrchr(replacement->path, '/') + 1;
    char *folder = gmd_must(strndup(replacement->path, (size_t)(name - replacement->path)));
    /* The old file's lock makes this name ours, so what is there was left by a crash. */
    replacement->own_path = gmd_sprintf("%s.%s.thinning", folder, name);
    unlink(replacement->own_path);

    replacement->fd =
        access(FD_FOLDER, X_OK) == 0 ? open(folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600) : -1;
    free(folder);
    if (replacement->fd < 0) {
        replacement->fd =
            open(replacement->own_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        replacement->has_name = replacement->fd >= 0;
    }
    if (replacement->fd < 0)
        return give_up(replacement, -errno);

    /* A mode that lets the old group read must not let another. */
    bool has_owner = fchown(replacement->fd, old.st_uid, old.st_gid) == 0;
    fchmod(replacement->fd, old.st_mode & (has_owner ? 0777U : 0707U));
    flock(replacement->fd, LOCK_EX | LOCK_NB);
    return 0;
}

int gmd_replacement_write(struct gmd_replacement *replacement, const uint8_t *data,
                          size_t size_bytes)
{
    int r = gmd_write_all(replacement->fd, data, size_bytes);
    replacement->size_bytes += size_bytes;
    return r < 0 ? give_up(replacement, r) : 0;
}

/* Someone may have moved the old file away, and put another in its place. */
static bool is_another_file(const char *path, int fd)
{
    struct stat named;
    struct stat ours;

    return stat(path, &named) == 0 && fstat(fd, &ours) == 0 &&
           (named.st_dev != ours.st_dev || named.st_ino != ours.st_ino);
}

int gmd_replacement_commit(struct gmd_replacement *replacement, int *fd)
{
    char link[sizeof(FD_FOLDER) + 16];

    if (fsync(replacement->fd) < 0 && errno != EINVAL)
        return give_up(replacement, -errno);
    if (is_another_file(replacement->path, *fd))
        return give_up(replacement, -EEXIST);
    snprintf(link, sizeof(link), FD_FOLDER "/%d", replacement->fd);
    if (!replacement->has_name &&
        linkat(AT_FDCWD, link, AT_FDCWD, replacement->own_path, AT_SYMLINK_FOLLOW) < 0)
        return give_up(replacement, -errno);
    replacement->has_name = true;
    if (rename(replacement->own_path, replacement->path) < 0)
        return give_up(replacement, -errno);

    int old_fd = *fd;
    *fd = replacement->fd;
    replacement->fd = old_fd;
    replacement->has_name = false;
    gmd_replacement_discard(replacement);
    return 0;
}
