#include "daemon/symbols/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/common.h"
#include "daemon/core/discard.h"

static int identify(struct gmd_file_identity *identity, int fd)
{
    /* Anyone can get an O_PATH descriptor, and with it would share a reader's symbols. */
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || (flags & O_PATH) || (flags & O_ACCMODE) != O_RDONLY)
        return -EBADF;

    struct statx status;
    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status) < 0 ||
        !S_ISREG(status.stx_mode))
        return -EBADF;
    identity->device = makedev(status.stx_dev_major, status.stx_dev_minor);
    identity->inode = status.stx_ino;
    identity->size_bytes = status.stx_size;
    identity->modified_ns =
        (uint64_t)status.stx_mtime.tv_sec * GMD_SECOND + status.stx_mtime.tv_nsec;
    return 0;
}

static struct gmd_file *find(const struct gmd_files *files,
                             const struct gmd_file_identity *identity)
{
    for (struct gmd_file *file = LIST_FIRST(&files->all); file; file = LIST_NEXT(file, link))
        if (memcmp(&file->identity, identity, sizeof(*identity)) == 0)
            return file;
    return NULL;
}

static int add(struct gmd_files *files, int fd, const struct gmd_file_identity *identity,
               struct gmd_file **out)
{
    if (files->n_files >= files->max_files)
        return -EMFILE;
    struct gmd_file *file = malloc(sizeof(*file));
    if (!file)
        return -ENOMEM;

    *file = (struct gmd_file){
        .identity = *identity, .number = ++files->last_number, .n_references = 1, .fd = fd};
    LIST_INSERT_HEAD(&files->all, file, link);
    files->n_files++;
    *out = file;
    return 0;
}

int gmd_files_adopt(struct gmd_files *files, int fd, const struct gmd_build_id *build_id,
                    struct gmd_file **out)
{
    struct gmd_file_identity identity = {.build_id = *build_id};
    int r = identify(&identity, fd);
    struct gmd_file *known = r == 0 ? find(files, &identity) : NULL;

    if (known) {
        known->n_references++;
        *out = known;
    } else if (r == 0) {
        r = add(files, fd, &identity, out);
    }
    if (known || r < 0)
        gmd_discard(fd);
    return r;
}

void gmd_files_release(struct gmd_files *files, struct gmd_file *file)
{
    if (--file->n_references > 0)
        return;
    LIST_REMOVE(file, link);
    files->n_files--;
    gmd_discard(file->fd);
    free(file);
}

void gmd_files_skip(struct gmd_files *files, const struct gmd_file *file)
{
    files->skipped[files->n_skipped++ % GMD_FILES_MAX_SKIPPED] = file->identity;
}

bool gmd_files_is_skipped(const struct gmd_files *files, const struct gmd_file *file)
{
    for (size_t i = 0; i < GMD_MIN(files->n_skipped, GMD_FILES_MAX_SKIPPED); i++)
        if (memcmp(&files->skipped[i], &file->identity, sizeof(file->identity)) == 0)
            return true;
    return false;
}
